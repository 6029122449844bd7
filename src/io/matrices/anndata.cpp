// AnnData, and MuData, which holds one AnnData for each modality.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/matrices/anndata_frame.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/size_checks.hpp"
#include "io/matrices/stored_matrix.hpp"
#include "io/matrices/value_rule.hpp"

namespace cellwarp::io {
namespace {

using Names = std::vector<std::string>;

/// anndata 0.6 wrote `raw/X` as `raw.X`.
NodePtr find_element(const Node& root, std::string path) {
  NodePtr node = root.find(path);
  if (!node && path.starts_with("raw/")) {
    node = root.find(path.replace(3, 1, "."));
  }
  return node && node->kind() != Node::Kind::other ? node : nullptr;
}

Names children_of(const Node& root, std::string_view group) {
  const NodePtr node = root.find(group);
  return node ? node->children() : Names();
}

/// The sides of a dense or sparse matrix as its header states them; empty if it states none.
std::vector<Index> stated_sides(const Node& matrix) {
  if (matrix.kind() != Node::Kind::group) {
    return matrix.shape();
  }
  const std::vector<Index> sides = matrix.integer_attributes("shape");
  return sides.empty() ? matrix.integer_attributes("h5sparse_shape") : sides;
}

std::unique_ptr<StoredMatrix> open_matrix(const Node& node, Values rule) {
  if (node.kind() != Node::Kind::group) {
    return open_dense(node, Axis::cells, rule);
  }
  std::string encoding = node.text_attribute("encoding-type");
  if (encoding.empty()) {
    encoding = node.text_attribute("h5sparse_format") + "_matrix";
  }
  const std::vector<Index> sides = stated_sides(node);
  if ((encoding != "csr_matrix" && encoding != "csc_matrix") || sides.size() != 2) {
    node.fail("expected a dense array, or a csr_matrix or csc_matrix with its shape");
  }
  return open_sparse(
      node, {sides[0], sides[1], 0, encoding == "csr_matrix" ? Axis::cells : Axis::features}, rule);
}

/// Made before the names are read, so that a false size costs neither time nor memory.
void require_name_for_each(const Node& root, const Contents& contents, Axis axis, Index names) {
  if (!contents.counts) {
    return;
  }
  const CountShape shape = contents.counts->shape();
  if (names != (axis == Axis::cells ? shape.cells : shape.features)) {
    root.fail(fmt::format("the matrix {} is {} cells x {} features, but the file names {} {}",
                          contents.element, shape.cells, shape.features, names,
                          axis == Axis::cells ? "cells" : "features"));
  }
}

Names matrix_elements(const Node& root) {
  Names elements;
  for (const char* path : {"X", "raw/X"}) {
    if (find_element(root, path)) {
      elements.emplace_back(path);
    }
  }
  for (const std::string& layer : children_of(root, "layers")) {
    elements.push_back("layers/" + layer);
  }
  return elements;
}

std::string named_element(const Node& root, const std::string& layer) {
  for (const std::string& path : {"layers/" + layer, layer + "/X", layer}) {
    if (find_element(root, path)) {
      return path;
    }
  }
  root.fail(fmt::format("there is no layer {}. The matrices are {}", in_quotes(layer),
                        list_some(matrix_elements(root))));
}

/// Where else counts are kept, if one of those places holds them.
std::optional<std::string> other_counts(const Context& context, const Node& root, Values rule) {
  for (const char* path : {"layers/counts", "raw/X"}) {
    const NodePtr node = find_element(root, path);
    if (node && !open_matrix(*node, rule)->sample_forbidden(context)) {
      return path;
    }
  }
  return std::nullopt;
}

/// What to give `--layer` for the first matrix that holds counts. Empty if none does.
std::string layer_of_counts(const Context& context, const Node& root) {
  constexpr std::string_view folder = "layers/";
  Names elements = matrix_elements(root);
  std::ranges::stable_partition(
      elements, [](const std::string& path) { return path.find("count") != std::string::npos; });
  for (const std::string& path : elements) {
    const NodePtr node = find_element(root, path);
    if (node && !open_matrix(*node, Values::counts)->sample_forbidden(context)) {
      return path.starts_with(folder) ? path.substr(folder.size()) : path;
    }
  }
  return {};
}

/// Judges by the values, since nothing else in a file says reliably whether X was normalised.
std::string default_element(const Context& context, const Node& root, Values rule) {
  const NodePtr x = find_element(root, "X");
  if (!x) {
    if (const std::optional<std::string> other = other_counts(context, root, rule)) {
      context.notice(fmt::format("{}: there is no X, so {} is used", root.place(), *other));
      return *other;
    }
    root.fail(fmt::format("there is no matrix X. Name another with --layer; the file has {}",
                          list_some(matrix_elements(root))));
  }
  if (rule == Values::any) {
    return "X";
  }
  const std::optional<float> forbidden = open_matrix(*x, rule)->sample_forbidden(context);
  if (!forbidden) {
    return "X";
  }
  if (const std::optional<std::string> other = other_counts(context, root, rule)) {
    context.notice(fmt::format("{}: X holds {}, which is not a count, so {} is used", root.place(),
                               *forbidden, *other));
    return *other;
  }
  fail_for_value(
      fmt::format("{} (the file's matrices are {})", x->place(), list_some(matrix_elements(root))),
      *forbidden, layer_of_counts(context, root));
}

Names first_labels(const AnnDataFrame& table, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const std::optional<Index> found = find_name(table.column_names(), name)) {
      return table.labels(table.column_names()[*found]);
    }
  }
  return {};
}

void read_features(const Context& context, const Node& root, Contents& contents) {
  if (contents.element.starts_with("obsp/")) {
    contents.features.names = contents.cell_names;
    return;
  }
  if (contents.element.starts_with("obsm/")) {
    for (Index j = 0; j < contents.counts->shape().features; ++j) {
      contents.features.names.push_back(std::to_string(j));
    }
    return;
  }
  const NodePtr raw_var =
      contents.element.starts_with("raw") ? find_element(root, "raw/var") : nullptr;
  const AnnDataFrame var(raw_var ? raw_var : root.get("var"), root.find("uns"));
  require_name_for_each(root, contents, Axis::features, var.rows());
  require_budget_for_names(context, root, {std::ssize(contents.cell_names), var.rows()});
  contents.features = {
      var.index(), first_labels(var, {"gene_ids", "gene_id", "ensembl_id", "feature_id"}),
      first_labels(var, {"gene_symbols", "gene_symbol", "gene_name", "feature_name", "symbol"})};
  contents.feature_types = first_labels(var, {"feature_types"});
}

void warn_if_subset(const Context& context, const Node& root, const Contents& contents) {
  const NodePtr raw = find_element(root, "raw/X");
  if (!raw) {
    return;
  }
  const std::vector<Index> shape = stated_sides(*raw);
  const Index genes = contents.counts->shape().features;
  if (shape.size() == 2 && genes <= shape[1] / 2) {
    context.notice(fmt::format(
        "{}: {} has {} genes but raw has {}, so library sizes summed from it leave most genes out",
        root.place(), contents.element, genes, shape[1]));
  }
}

void open_counts(const Context& context, const Node& root, const DatasetOptions& options,
                 Contents& contents) {
  contents.matrix_names = matrix_elements(root);
  const bool is_named = !options.layer.empty();
  if (options.modality == Modality::all && !is_named && !find_element(root, "X")) {
    return;
  }
  contents.element = is_named ? named_element(root, options.layer)
                              : default_element(context, root, options.values);
  const NodePtr node = find_element(root, contents.element);
  std::unique_ptr<StoredMatrix> matrix = open_matrix(*node, options.values);
  if (const auto value = is_named ? matrix->sample_forbidden(context) : std::nullopt) {
    fail_for_value(node->place(), *value, layer_of_counts(context, root));
  }
  contents.counts = std::move(matrix);
  if (options.values != Values::any) {
    warn_if_subset(context, root, contents);
  }
}

Matrix<double> frame_as_matrix(const NodePtr& table) {
  const AnnDataFrame frame(table);
  Matrix<double> matrix(std::ssize(frame.index()), std::ssize(frame.column_names()));
  for (Index j = 0; j < matrix.cols(); ++j) {
    const Column column = frame.column(frame.column_names()[j]);
    if (!column.is_numeric() || column.size() != matrix.rows()) {
      table->fail(
          fmt::format("column {} must hold one number for each cell", in_quotes(column.name())));
    }
    for (Index i = 0; i < matrix.rows(); ++i) {
      matrix(i, j) = column.numbers()[i];
    }
  }
  return matrix;
}

std::unique_ptr<NumericArray> open_embedding(const Context& context, const NodePtr& node) {
  if (node->kind() != Node::Kind::group) {
    return node->numbers();
  }
  if (!node->find("indptr")) {
    return make_memory_array(frame_as_matrix(node));
  }

  const SparseMatrix sparse = load_counts(context, *open_matrix(*node, Values::any), Axis::cells);
  node->require_room(sparse.rows() * sparse.cols, sizeof(double));
  Matrix<double> dense(sparse.rows(), sparse.cols, 0);
  for (Index i = 0; i < sparse.rows(); ++i) {
    for (Index k = sparse.offsets[i]; k < sparse.offsets[i + 1]; ++k) {
      dense(i, sparse.indices[k]) = sparse.values[k];
    }
  }
  return make_memory_array(std::move(dense));
}

SparseMatrix read_graph(const Context& context, const Node& node) {
  const std::unique_ptr<StoredMatrix> stored = open_matrix(node, Values::any);
  SparseMatrix matrix = stored->load_verbatim(context);
  if (stored->shape().axis == Axis::cells) {
    return matrix;
  }
  // Transposing needs no order within the rows, and keeps zeros.
  return load_counts(context, MemoryCounts(matrix.view(), Axis::features), Axis::cells);
}

void add_annotations(const Context& context, const NodePtr& root, const AnnDataFrame& obs,
                     Contents& contents) {
  for (const std::string& name : obs.column_names()) {
    contents.cell_columns.add(name, [=] { return obs.column(name); });
  }
  for (const std::string& name : children_of(*root, "obsm")) {
    contents.embeddings.add(
        name, [=, &context] { return open_embedding(context, root->get("obsm/" + name)); });
  }
  for (const std::string& name : children_of(*root, "obsp")) {
    contents.graphs.add(name,
                        [=, &context] { return read_graph(context, *root->get("obsp/" + name)); });
  }
}

/// Splits `mod/NAME/ELEMENT` or `NAME` off the layer, or else goes by the modality.
std::string choose_modality(const Node& group, DatasetOptions& options) {
  Names names = group.text_attributes("mod-order");
  if (names.empty()) {
    names = group.children();
  }
  const std::string layer =
      options.layer.starts_with("mod/") ? options.layer.substr(4) : options.layer;
  for (const std::string& name : names) {
    if (layer == name || layer.starts_with(name + "/")) {
      options.layer = layer.substr(std::min(layer.size(), name.size() + 1));
      return name;
    }
  }
  if (names.size() == 1 || (!names.empty() && options.modality == Modality::all)) {
    return names[0];
  }
  const Names usual =
      options.modality == Modality::peaks ? Names{"atac", "peaks"} : Names{"rna", "gex"};
  for (const std::string& name : usual) {
    if (const std::optional<Index> found = find_name(names, name)) {
      return names[*found];
    }
  }
  group.fail(fmt::format("the modalities are {}. Choose one with --layer NAME", list_some(names)));
}

/// For each cell of a modality, its row in the file's shared tables.
std::vector<Index> shared_rows(const Node& map, Index cells) {
  const std::vector<Index> positions = map.values<Index>();  // From 1; 0 means absent.
  std::vector<Index> rows(cells, -1);
  for (Index row = 0; row < std::ssize(positions); ++row) {
    if (positions[row] < 0 || positions[row] > cells) {
      map.fail("it points outside the modality. The file is corrupt");
    }
    if (positions[row] > 0) {
      rows[positions[row] - 1] = row;
    }
  }
  return rows;
}

Matrix<double> select_rows(const Context& context, const NumericArray& array,
                           std::span<const Index> rows) {
  Matrix<double> all(array.rows(), array.cols());
  array.read(context, 0, all.rows(), all.data());
  Matrix<double> selected(std::ssize(rows), all.cols(), std::nan(""));
  for (Index i = 0; i < selected.rows(); ++i) {
    if (rows[i] >= 0 && rows[i] < all.rows()) {
      std::ranges::copy(all.row(rows[i]), selected.row(i).begin());
    }
  }
  return selected;
}

/// Adds the columns and embeddings that all modalities share. A modality's own names come first.
void add_shared_annotations(const Context& context, const NodePtr& root, const NodePtr& map,
                            Contents& contents) {
  const Index cells = std::ssize(contents.cell_names);
  const AnnDataFrame obs(root->get("obs"));
  for (const std::string& name : obs.column_names()) {
    contents.cell_columns.add(name, [=] {
      const Column column = obs.column(name);
      if (map->numbers()->rows() != column.size()) {
        map->fail("it differs from obs in length. The file is corrupt");
      }
      return column.select(shared_rows(*map, cells));
    });
  }
  for (const std::string& name : children_of(*root, "obsm")) {
    if (root->find("mod/" + name)) {
      continue;  // A flag for the cells that the modality holds.
    }
    contents.embeddings.add(name, [=, &context] {
      return make_memory_array(select_rows(
          context, *open_embedding(context, root->get("obsm/" + name)), shared_rows(*map, cells)));
    });
  }
}

}  // namespace

Contents read_anndata(const Context& context, const NodePtr& root, const DatasetOptions& options) {
  Contents contents{.format = "h5ad"};
  const bool uses_values = options.values != Values::unused;
  if (uses_values) {
    open_counts(context, *root, options, contents);
  }
  const AnnDataFrame obs(root->get("obs"), root->find("uns"));
  require_name_for_each(*root, contents, Axis::cells, obs.rows());
  require_budget_for_names(context, *root, {.cells = obs.rows()});
  contents.cell_names = obs.index();
  add_annotations(context, root, obs, contents);
  if (uses_values) {
    read_features(context, *root, contents);
  }
  return contents;
}

Contents read_mudata(const Context& context, const NodePtr& root, const DatasetOptions& options) {
  DatasetOptions inner = options;
  const std::string name = choose_modality(*root->get("mod"), inner);
  Contents contents = read_anndata(context, root->get("mod/" + name), inner);
  contents.format = "h5mu";
  contents.element = fmt::format("mod/{}/{}", name, contents.element);
  contents.matrix_names.clear();
  for (const std::string& modality : children_of(*root, "mod")) {
    for (const std::string& element : matrix_elements(*root->get("mod/" + modality))) {
      contents.matrix_names.push_back(fmt::format("mod/{}/{}", modality, element));
    }
  }
  if (const NodePtr map = root->find("obsmap/" + name)) {
    add_shared_annotations(context, root, map, contents);
  }
  return contents;
}

}  // namespace cellwarp::io
