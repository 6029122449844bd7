#include <fmt/format.h>

#include "core/text.hpp"
#include "io/matrices/anndata_frame.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/stored_matrix.hpp"

namespace cellwarp::io {
namespace {

/// Loom fixes no attribute names, so each customary one is tried.
std::vector<std::string> first_attribute(const Node& group,
                                         std::initializer_list<std::string_view> names) {
  const std::vector<std::string> present = group.children();
  for (const std::string_view name : names) {
    if (const std::optional<Index> found = find_name(present, name)) {
      return group.get(present[*found])->strings();
    }
  }
  return {};
}

std::string choose_element(const Node& root, const std::string& layer) {
  if (layer.empty() || layer == "matrix") {
    return "matrix";
  }
  return layer.starts_with("layers/") ? layer : root.get("layers")->get(layer)->path();
}

Features read_features(const Node& rows) {
  Features features{.names = first_attribute(rows, {"Accession", "gene_ids", "ensembl_id"}),
                    .symbols = first_attribute(rows, {"Gene", "var_names", "gene_name"})};
  if (features.names.empty()) {
    std::swap(features.names, features.symbols);
  }
  if (features.names.empty()) {
    rows.fail(fmt::format("there is no attribute Gene or Accession to name the genes. It holds {}",
                          list_some(rows.children())));
  }
  return features;
}

}  // namespace

Contents read_loom(const Context& /*context*/, const NodePtr& root, const DatasetOptions& options) {
  const NodePtr columns = root->get("col_attrs");
  Contents contents{
      .format = "loom",
      .element = choose_element(*root, options.layer),
      .cell_names = first_attribute(*columns, {"CellID", "obs_names", "Cell", "barcode"}),
      .features = read_features(*root->get("row_attrs"))};
  if (contents.cell_names.empty()) {
    columns->fail(fmt::format("there is no attribute CellID to name the cells. It holds {}",
                              list_some(columns->children())));
  }
  contents.counts = open_dense(*root->get(contents.element), Axis::features, options.values);

  contents.matrix_names = {"matrix"};
  if (const NodePtr layers = root->find("layers")) {
    for (const std::string& name : layers->children()) {
      contents.matrix_names.push_back("layers/" + name);
    }
  }

  for (const std::string& name : columns->children()) {
    const NodePtr attribute = columns->get(name);
    if (attribute->shape().size() == 2) {
      contents.embeddings.add(name, [=] { return attribute->numbers(); });
    } else {
      contents.cell_columns.add(name, [=] { return read_plain_column(*attribute, name); });
    }
  }
  return contents;
}

}  // namespace cellwarp::io
