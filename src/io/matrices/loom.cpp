#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "core/text.hpp"
#include "io/matrices/anndata_frame.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/size_checks.hpp"
#include "io/matrices/stored_matrix.hpp"
#include "io/text_encoding.hpp"

namespace cellwarp::io {
namespace {

using Names = std::vector<std::string>;

/// Version 2 keeps to ASCII, and writes any other character as a reference such as `&#239;`.
void decode_references(std::string& text) {
  for (auto at = text.find("&#"); at != std::string::npos; at = text.find("&#", at + 1)) {
    std::uint32_t code = 0;
    const char* end = std::from_chars(&text[at + 2], text.data() + text.size(), code).ptr;
    const char32_t character = code;
    if (const auto decoded = to_utf8({&character, 1}); decoded && code > 0 && *end == ';') {
      text.replace(at, end + 1 - &text[at], *decoded);
    }
  }
}

/// Loom fixes no attribute names, so each customary one is tried.
Names first_attribute(const Node& group, Index rows,
                      std::initializer_list<std::string_view> customary) {
  const Names present = group.children();
  for (const std::string_view name : customary) {
    if (const std::optional<Index> found = find_name(present, name)) {
      Names texts = require_rows(group.get(present[*found]), rows)->strings();
      std::ranges::for_each(texts, decode_references);
      return texts;
    }
  }
  return {};
}

Names read_cell_ids(const Node& attributes, Index cells) {
  Names names = first_attribute(attributes, cells, {"CellID", "obs_names", "Cell", "barcode"});
  if (names.empty()) {
    attributes.fail(fmt::format("there is no attribute CellID to name the cells. It holds {}",
                                list_some(attributes.children())));
  }
  return names;
}

Features read_features(const Node& attributes, Index genes) {
  Features features{
      .names = first_attribute(attributes, genes, {"Accession", "gene_ids", "ensembl_id"}),
      .symbols = first_attribute(attributes, genes, {"Gene", "var_names", "gene_name"})};
  if (features.names.empty()) {
    std::swap(features.names, features.symbols);
  }
  if (features.names.empty()) {
    attributes.fail(
        fmt::format("there is no attribute Gene or Accession to name the genes. It holds {}",
                    list_some(attributes.children())));
  }
  return features;
}

Column read_column(const Node& attribute, const std::string& name) {
  Column column = read_plain_column(attribute, name);
  if (column.is_numeric()) {
    return column;
  }
  Factor factor = column.factor();
  std::ranges::for_each(factor.levels, decode_references);
  sort_levels(factor);
  return {name, std::move(factor)};
}

/// Edges run from the cells `a` to the cells `b`, with the weights `w`.
SparseMatrix read_graph(const Node& edges, Index cells) {
  const std::vector<Index> from = edges.get("a")->values<Index>();
  const std::vector<Index> to = require_rows(edges.get("b"), std::ssize(from))->values<Index>();
  const std::vector<float> weights =
      require_rows(edges.get("w"), std::ssize(from))->values<float>();

  std::vector<std::vector<std::size_t>> edges_from(cells);
  for (std::size_t edge = 0; edge < from.size(); ++edge) {
    if (std::min(from[edge], to[edge]) < 0 || std::max(from[edge], to[edge]) >= cells) {
      edges.fail(
          fmt::format("edge {} lies outside the {} cells. The file is corrupt", edge, cells));
    }
    edges_from[from[edge]].push_back(edge);
  }
  SparseMatrix graph{.cols = cells};
  for (const std::vector<std::size_t>& row : edges_from) {
    for (const std::size_t edge : row) {
      graph.push(static_cast<std::int32_t>(to[edge]), weights[edge]);
    }
    graph.end_row();
  }
  return graph;
}

std::string choose_element(const Context& context, const Node& root,
                           const DatasetOptions& options) {
  if (options.layer == "matrix" || options.layer.starts_with("layers/")) {
    return options.layer;
  }
  if (!options.layer.empty()) {
    return root.get("layers")->get(options.layer)->path();
  }
  const auto is_allowed = [&](const Node& matrix) {
    return !open_dense(matrix, Axis::features, options.values)->sample_forbidden(context);
  };
  const NodePtr counts = root.find("layers/counts");
  if (counts && !is_allowed(*root.get("matrix")) && is_allowed(*counts)) {
    context.notice(
        fmt::format("{}: the matrix does not hold counts, so layers/counts is used", root.place()));
    return counts->path();
  }
  return "matrix";
}

void add_annotations(const NodePtr& root, Contents& contents) {
  const Index cells = std::ssize(contents.cell_names);
  const NodePtr attributes = root->get("col_attrs");
  for (const std::string& name : attributes->children()) {
    const NodePtr attribute = attributes->get(name);
    if (attribute->shape().size() == 2) {
      contents.embeddings.add(name, [=] { return attribute->numbers(); });
    } else {
      contents.cell_columns.add(name,
                                [=] { return read_column(*require_rows(attribute, cells), name); });
    }
  }
  if (const NodePtr graphs = root->find("col_graphs")) {
    for (const std::string& name : graphs->children()) {
      contents.graphs.add(name, [=] { return read_graph(*graphs->get(name), cells); });
    }
  }
}

}  // namespace

Contents read_loom(const Context& context, const NodePtr& root, const DatasetOptions& options) {
  Contents contents{.format = "loom",
                    .element = choose_element(context, *root, options),
                    .matrix_names = {"matrix"}};
  if (const NodePtr layers = root->find("layers")) {
    for (const std::string& name : layers->children()) {
      contents.matrix_names.push_back("layers/" + name);
    }
  }
  contents.counts = open_dense(*root->get(contents.element), Axis::features, options.values);

  const CountShape shape = contents.counts->shape();
  require_budget_for_names(context, *root, shape);
  contents.cell_names = read_cell_ids(*root->get("col_attrs"), shape.cells);
  contents.features = read_features(*root->get("row_attrs"), shape.features);
  add_annotations(root, contents);
  return contents;
}

}  // namespace cellwarp::io
