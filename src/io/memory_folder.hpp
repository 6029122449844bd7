#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cellwarp/matrix.hpp"
#include "io/typed_columns.hpp"

namespace cellwarp::io {

class Node;

struct NamedMatrix {
  /// What the rows are, such as "cell".
  std::string_view corner;
  std::span<const std::string> row_names;
  std::span<const std::string> column_names;
  std::variant<MatrixView<const float>, MatrixView<const double>, MatrixView<const std::int32_t>,
               MatrixView<const Index>>
      values;
};

/// Stands in for the files below one folder, for as long as it lives.
///
/// A command names its inputs and results by path. A caller that holds its data in memory, as
/// Python does, gives the command paths below such a folder: Dataset then reads the caller's
/// arrays, and TableWriter hands over typed columns. Any other file there is an ordinary file.
class MemoryFolder {
 public:
  explicit MemoryFolder(std::filesystem::path root);
  virtual ~MemoryFolder();
  MemoryFolder(const MemoryFolder&) = delete;
  MemoryFolder& operator=(const MemoryFolder&) = delete;

  /// The one that `path` lies below, or null.
  static MemoryFolder* holding(const std::filesystem::path& path);

  /// The arrays at `path`, laid out as in an h5ad or h5mu file; null if there are none.
  virtual std::shared_ptr<const Node> hierarchy(const std::filesystem::path& path) = 0;

  /// Where the table at `path` goes.
  virtual ColumnSink table(const std::filesystem::path& path,
                           const std::vector<std::string>& header) = 0;
  virtual void matrix(const std::filesystem::path& path, const NamedMatrix& matrix) = 0;

 private:
  std::filesystem::path root_;
};

}  // namespace cellwarp::io
