#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/numeric_array.hpp"

namespace cellwarp::io {

class Node;
using NodePtr = std::shared_ptr<const Node>;

/// A group or an array in a hierarchical file, so that each layout is read by one piece of code
/// whatever holds it. An array of records is a group of its fields.
class Node {
 public:
  enum class Kind { group, numbers, booleans, text, other };

  Node(std::string file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}
  virtual ~Node() = default;

  /// Inside the file, such as `obs/donor`; empty for the root.
  const std::string& path() const { return path_; }
  /// The file and the path, for messages.
  std::string place() const;
  /// Throws InputError with the place before `problem`.
  [[noreturn]] void fail(std::string_view problem) const;

  virtual Kind kind() const = 0;

  virtual std::vector<std::string> children() const = 0;
  /// Null if absent. `path` may go several levels down.
  NodePtr find(std::string_view path) const;
  /// Throws InputError if absent.
  NodePtr get(std::string_view path) const;

  /// Empty if the attribute is absent or of another type. A scalar is a list of one.
  virtual std::vector<std::string> text_attributes(const std::string& name) const = 0;
  virtual std::vector<Index> integer_attributes(const std::string& name) const = 0;
  std::string text_attribute(const std::string& name) const;

  virtual std::vector<Index> shape() const = 0;
  /// Throws InputError unless this is a vector or a matrix of numbers.
  virtual std::unique_ptr<NumericArray> numbers() const = 0;
  /// All of an array of text, or of numbers written out as text.
  std::vector<std::string> strings() const;
  /// All of an array of numbers. T is a type that NumericArray reads.
  template <class T>
  std::vector<T> values(Workers workers = 1) const {
    const std::unique_ptr<NumericArray> array = numbers();
    require_room(array->rows() * array->cols(), sizeof(T));
    std::vector<T> all(array->rows() * array->cols());
    array->read(workers, 0, array->rows(), all.data());
    return all;
  }

  /// Refuses, before anything is allocated, a size that this machine cannot hold.
  void require_room(Index count, Index bytes_each) const;

 protected:
  const std::string& file() const { return file_; }
  std::string path_of(std::string_view child) const;
  /// The shape as a matrix. Throws InputError for more than two dimensions or an absurd size.
  Extent extent() const;

  virtual NodePtr child(const std::string& name) const = 0;
  virtual std::vector<std::string> read_text() const = 0;

 private:
  std::string file_;
  std::string path_;
};

bool is_hdf5(const std::filesystem::path& path);
NodePtr open_hdf5(const std::filesystem::path& path);
/// Null unless `path` is a Zarr store, as a folder or a zip archive.
NodePtr open_zarr(const std::filesystem::path& path);

}  // namespace cellwarp::io
