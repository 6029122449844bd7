#include "io/matrices/anndata_frame.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "io/matrices/size_checks.hpp"

namespace cellwarp::io {
namespace {

std::vector<std::int32_t> read_mask(const Node& nullable, Index rows) {
  return require_rows(nullable.get("mask"), rows)->values<std::int32_t>();
}

/// The array with a value for each row: the column itself, or its codes or values.
NodePtr row_array(const NodePtr& column) {
  for (const char* name : {"codes", "values"}) {
    if (NodePtr array = column->find(name)) {
      return array;
    }
  }
  return column;
}

/// From an array, or from a group of values and a mask.
std::vector<std::string> read_labels(const Node& node) {
  if (node.kind() != Node::Kind::group) {
    return node.strings();
  }
  std::vector<std::string> labels = node.get("values")->strings();
  const std::vector<std::int32_t> is_missing = read_mask(node, std::ssize(labels));
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (is_missing[i] != 0) {
      labels[i].clear();
    }
  }
  return labels;
}

Factor read_categorical(const Node& codes, const Node& categories) {
  Factor factor{read_labels(categories), codes.values<std::int32_t>()};
  for (std::int32_t& code : factor.codes) {
    if (code < Factor::missing || code >= std::ssize(factor.levels)) {
      codes.fail(fmt::format("it has the code {}, but there are {} categories. The file is corrupt",
                             code, factor.levels.size()));
    }
  }
  return factor;
}

/// pandas' astype(str) and R's writers leave these words in a column's gaps. As a category, they
/// would pool the unlabelled cells into one false donor or cell type.
Factor with_gaps_as_missing(Factor factor) {
  std::vector<bool> is_gap;
  for (const std::string& level : factor.levels) {
    is_gap.push_back(level.empty() || level == "nan" || level == "NA" || level == "<NA>");
  }
  for (std::int32_t& code : factor.codes) {
    if (code != Factor::missing && is_gap[code]) {
      code = Factor::missing;
    }
  }
  return factor;
}

Column read_nullable(const Node& group, const std::string& name) {
  const Column column = read_plain_column(*group.get("values"), name);
  const std::vector<std::int32_t> is_missing = read_mask(group, column.size());
  std::vector<Index> rows(is_missing.size());
  for (Index i = 0; i < std::ssize(rows); ++i) {
    rows[i] = is_missing[i] != 0 ? -1 : i;
  }
  return column.select(rows);
}

}  // namespace

Column read_plain_column(const Node& array, std::string name) {
  if (array.shape().size() != 1) {
    array.fail("expected a column with one value for each row");
  }
  if (array.kind() == Node::Kind::text) {
    return {std::move(name), with_gaps_as_missing(make_factor(array.strings()))};
  }
  std::vector<double> numbers = array.values<double>();
  if (array.kind() != Node::Kind::booleans) {
    return {std::move(name), std::move(numbers)};
  }

  Factor factor{.levels = {"False", "True"}};
  for (const double value : numbers) {
    factor.codes.push_back(value != 0 ? 1 : 0);
  }
  return {std::move(name), std::move(factor), std::move(numbers)};
}

AnnDataFrame::AnnDataFrame(NodePtr table, NodePtr uns)
    : table_(std::move(table)),
      uns_(std::move(uns)),
      index_name_(table_->text_attribute("_index")),
      column_names_(table_->text_attributes("column-order")) {
  if (index_name_.empty()) {
    // anndata 0.6 stored records, with the index as their first field.
    column_names_ = table_->children();
    if (table_->shape().empty() || column_names_.empty()) {
      table_->fail("expected a table with an index, as anndata writes it");
    }
    index_name_ = column_names_.front();
    column_names_.erase(column_names_.begin());
  }
  index_ = table_->get(index_name_);
  const std::vector<Index> shape = row_array(index_)->shape();
  if (shape.size() != 1) {
    index_->fail("expected an index with one name for each row");
  }
  rows_ = shape[0];
}

NodePtr AnnDataFrame::member(const std::string& name) const {
  NodePtr column = table_->get(name);
  if (const NodePtr array = row_array(column); array->kind() != Node::Kind::group) {
    require_rows(array, rows());
  }
  return column;
}

NodePtr AnnDataFrame::old_categories(const std::string& name) const {
  if (NodePtr categories = table_->find("__categories/" + name)) {
    return categories;
  }
  const bool is_records = !table_->shape().empty();
  return is_records && uns_ ? uns_->find(name + "_categories") : nullptr;
}

std::optional<Factor> AnnDataFrame::categories(const Node& node, const std::string& name) const {
  if (const NodePtr codes = node.find("codes")) {
    return read_categorical(*codes, *node.get("categories"));
  }
  const NodePtr levels = node.kind() == Node::Kind::group ? nullptr : old_categories(name);
  return levels ? std::optional(read_categorical(node, *levels)) : std::nullopt;
}

Column AnnDataFrame::column(const std::string& name) const {
  const NodePtr node = member(name);
  if (std::optional<Factor> factor = categories(*node, name)) {
    return {name, with_gaps_as_missing(std::move(*factor))};
  }
  if (node->kind() != Node::Kind::group) {
    return read_plain_column(*node, name);
  }
  if (node->find("mask")) {
    return read_nullable(*node, name);
  }
  node->fail(fmt::format("the encoding {} is not that of a column of numbers, text or categories",
                         in_quotes(node->text_attribute("encoding-type"))));
}

std::vector<std::string> AnnDataFrame::labels(const Node& node, const std::string& name) const {
  std::optional<Factor> factor = categories(node, name);
  return factor ? Column(name, std::move(*factor)).labels() : read_labels(node);
}

}  // namespace cellwarp::io
