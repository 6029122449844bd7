#include <fmt/format.h>

#include "core/text.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/stored_matrix.hpp"

namespace cellwarp::io {
namespace {

/// Cell Ranger 3 and later write one group, `matrix`; version 2 wrote one for each genome.
std::string choose_group(const Node& root, const std::string& layer) {
  std::vector<std::string> groups = root.children();
  std::erase_if(groups, [&](const std::string& name) { return !root.find(name + "/barcodes"); });
  if (groups.empty()) {
    root.fail(fmt::format("this HDF5 file is not h5ad, h5mu, loom or a 10x matrix. It holds {}",
                          list_some(root.children())));
  }
  if (layer.empty() && groups.size() == 1) {
    return groups[0];
  }
  if (const std::optional<Index> found = find_name(groups, layer)) {
    return groups[*found];
  }
  root.fail(fmt::format("its matrices are {}. Choose one with --layer NAME", list_some(groups)));
}

}  // namespace

Contents read_tenx_hdf5(const Context& /*context*/, const NodePtr& root,
                        const DatasetOptions& options) {
  Contents contents{.format = "10x-h5", .element = choose_group(*root, options.layer)};
  const NodePtr group = root->get(contents.element);
  contents.cell_names = group->get("barcodes")->strings();
  if (const NodePtr features = group->find("features")) {
    contents.features.names = features->get("id")->strings();
    contents.features.symbols = features->get("name")->strings();
    if (const NodePtr types = features->find("feature_type")) {
      contents.feature_types = types->strings();
    }
  } else {
    contents.features.names = group->get("genes")->strings();
    contents.features.symbols = group->get("gene_names")->strings();
  }

  const std::vector<Index> shape = group->get("shape")->values<Index>();
  if (shape.size() != 2) {
    group->fail("its shape must be two numbers. The file is corrupt");
  }
  std::unique_ptr<StoredMatrix> matrix =
      open_sparse(*group, {.cells = shape[1], .features = shape[0]}, options.values);
  contents.entries_per_cell = matrix->row_lengths();
  contents.counts = std::move(matrix);
  return contents;
}

}  // namespace cellwarp::io
