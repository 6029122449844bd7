#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cellwarp/metadata.hpp"
#include "io/arrays/node.hpp"

namespace cellwarp::io {

/// A plain array of numbers, booleans or text, as a column.
Column read_plain_column(const Node& array, std::string name);

/// A table such as `obs` or `var`, as any version of anndata stores it.
class AnnDataFrame {
 public:
  /// `uns` may be null. It holds the categories in files of anndata 0.6.
  explicit AnnDataFrame(NodePtr table, NodePtr uns = nullptr);

  const std::vector<std::string>& column_names() const { return column_names_; }
  /// As the index states it, before anything is read.
  Index rows() const { return rows_; }
  std::vector<std::string> index() const { return labels(*index_, index_name_); }
  Column column(const std::string& name) const;
  /// Each row's value as a name, which unlike a column's value may be `NA`; empty if missing.
  std::vector<std::string> labels(const std::string& name) const {
    return labels(*member(name), name);
  }

 private:
  /// Throws InputError unless the member is as long as the index.
  NodePtr member(const std::string& name) const;
  std::vector<std::string> labels(const Node& node, const std::string& name) const;
  std::optional<Factor> categories(const Node& node, const std::string& name) const;
  NodePtr old_categories(const std::string& name) const;

  NodePtr table_;
  NodePtr uns_;
  std::string index_name_;
  std::vector<std::string> column_names_;
  NodePtr index_;
  Index rows_ = 0;
};

}  // namespace cellwarp::io
