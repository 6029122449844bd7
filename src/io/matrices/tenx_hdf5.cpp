#include <fmt/format.h>

#include "core/text.hpp"
#include "io/matrices/contents.hpp"
#include "io/matrices/size_checks.hpp"
#include "io/matrices/stored_matrix.hpp"

namespace cellwarp::io {
namespace {

/// Cell Ranger 3 and later write one group, `matrix`; version 2 wrote one for each genome.
std::vector<std::string> matrix_groups(const Node& root) {
  std::vector<std::string> groups = root.children();
  std::erase_if(groups, [&](const std::string& name) { return !root.find(name + "/barcodes"); });
  if (groups.empty()) {
    root.fail(fmt::format("this HDF5 file is not h5ad, h5mu, loom or a 10x matrix. It holds {}",
                          list_some(root.children())));
  }
  return groups;
}

/// An analysis never guesses the genome. A look at the whole file starts with the first.
std::string choose_group(const Node& root, std::span<const std::string> groups,
                         const DatasetOptions& options) {
  if (options.layer.empty() && (groups.size() == 1 || options.modality == Modality::all)) {
    return groups[0];
  }
  if (const std::optional<Index> found = find_name(groups, options.layer)) {
    return groups[*found];
  }
  root.fail(fmt::format("its matrices are {}. Choose one with --layer NAME", list_some(groups)));
}

}  // namespace

Contents read_tenx_hdf5(const Context& context, const NodePtr& root,
                        const DatasetOptions& options) {
  Contents contents{.format = "10x-h5", .matrix_names = matrix_groups(*root)};
  contents.element = choose_group(*root, contents.matrix_names, options);
  const NodePtr group = root->get(contents.element);
  const std::vector<Index> sides = require_rows(group->get("shape"), 2)->values<Index>();
  const CountShape shape{.cells = sides[1], .features = sides[0]};
  require_budget_for_names(context, *group, shape);

  contents.cell_names = require_rows(group->get("barcodes"), shape.cells)->strings();
  const auto read_names = [&](std::string_view path) {
    return require_rows(group->get(path), shape.features)->strings();
  };
  const bool is_version2 = !group->find("features");
  contents.features.names = read_names(is_version2 ? "genes" : "features/id");
  contents.features.symbols = read_names(is_version2 ? "gene_names" : "features/name");
  if (group->find("features/feature_type")) {
    contents.feature_types = read_names("features/feature_type");
  }

  std::unique_ptr<StoredMatrix> matrix = open_sparse(*group, shape, options.values);
  contents.entries_per_cell = matrix->row_lengths();
  contents.counts = std::move(matrix);
  return contents;
}

}  // namespace cellwarp::io
