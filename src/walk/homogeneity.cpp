#include "walk/homogeneity.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "stats/quantile.hpp"
#include "walk/cell_labels.hpp"
#include "walk/cell_system.hpp"

namespace cellwarp::walking {
namespace {

constexpr Index max_cells_all_probed = 1024;
constexpr Index probes_per_label = 16;

using stats::median;

double mean(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

std::vector<Index> choose_probes(std::span<const NodeId> labels, Index leaves, std::uint64_t seed) {
  std::vector<Index> cells(labels.size());
  std::iota(cells.begin(), cells.end(), 0);
  const Random priorities(seed);
  std::ranges::sort(cells, {}, [&](Index cell) { return priorities.bits_at(cell); });
  const Index limit =
      std::ssize(labels) <= max_cells_all_probed ? max_cells_all_probed : probes_per_label;
  std::vector<Index> taken(leaves);
  std::erase_if(cells, [&](Index cell) {
    return labels[cell] == no_label || taken[labels[cell]]++ >= limit;
  });
  return cells;
}

/// Cells x probes: F(probe, cell) / degree(cell). A walk gets there either among the cells alone,
/// or by way of the labels.
Matrix<float> influence_of_probes(const Context& context, const CellSystem& system,
                                  const Diffusion& diffusion, std::span<const Index> probes,
                                  double restart) {
  const Matrix<float> all_basis = to_host(context.backend(), diffusion.basis.matrix());
  const Index leaves = all_basis.cols();
  Matrix<float> starts(diffusion.basis.rows(), std::ssize(probes), 0);
  Matrix<double> via_labels(leaves, starts.cols(), 0);
  for (Index col = 0; col < starts.cols(); ++col) {
    starts(probes[col], col) = static_cast<float>(restart);
    const auto basis = all_basis.row(probes[col]);
    for (Index leaf = 0; leaf < leaves; ++leaf) {
      via_labels(leaf, col) =
          (1 - restart) * std::inner_product(basis.begin(), basis.end(),
                                             diffusion.from_labels.row(leaf).begin(), 0.0);
    }
  }
  Matrix<float> direct(starts.rows(), starts.cols());
  const DeviceOutput<float> output(context.backend(), direct.view());
  system.solve(DeviceInput<float>(context.backend(), std::as_const(starts).view()).matrix(),
               output.matrix());
  output.fetch();
  Matrix<float> influence(starts.rows(), starts.cols());
  fetch_product(context, diffusion.basis.matrix(), via_labels, influence.view());
  std::ranges::transform(influence.values(), direct.values(), influence.data(), std::plus());
  return influence;
}

}  // namespace

Homogeneity measure_homogeneity(const Context& context, const CellGraph& graph,
                                const Matrix<float>& edges, const std::vector<bool>& has_counts,
                                double restart, std::uint64_t seed) {
  const auto leaves = static_cast<NodeId>(edges.cols());
  const LabelNodes nodes = {std::vector<std::string>(leaves),
                            std::vector(leaves, LabelNodes::no_parent),
                            std::vector<Index>(leaves, 0), leaves};
  const Diffusion diffusion =
      diffuse(context, graph, edges, Matrix<double>(leaves, leaves, 0), restart);
  const Array<NodeId> labels = label_cells(context, diffusion, nodes, has_counts,
                                           allocate_labels(context, edges.rows(), nodes))
                                   .labels.label;
  const std::vector<Index> probes = choose_probes(labels, leaves, seed);
  if (std::ranges::all_of(probes, [&](Index cell) { return labels[cell] == labels[probes[0]]; })) {
    return {std::nan(""), 1};
  }

  const CellSystem system(context, graph, diffusion.cell_degrees, 1 - restart);
  const Matrix<float> influence = influence_of_probes(context, system, diffusion, probes, restart);
  std::vector<double> ratios(probes.size());
  parallel_for(context, std::ssize(probes), [&](Index col, int) {
    std::vector<double> alike;
    std::vector<double> unlike;
    for (Index cell = 0; cell < influence.rows(); ++cell) {
      if (labels[cell] != no_label) {
        (labels[cell] == labels[probes[col]] ? alike : unlike)
            .push_back(influence(cell, col) * diffusion.cell_degrees[cell]);
      }
    }
    // On a sparse graph, most unlike cells may be out of reach.
    const double typical_unlike = median(unlike);
    ratios[col] =
        typical_unlike > 0
            ? median(alike) / typical_unlike
            : mean(alike) / std::max<double>(mean(unlike), std::numeric_limits<float>::min());
  });

  std::vector<std::vector<double>> by_label(leaves);
  for (std::size_t col = 0; col < probes.size(); ++col) {
    by_label[labels[probes[col]]].push_back(ratios[col]);
  }
  std::vector<double> medians;
  for (const std::vector<double>& of_label : by_label) {
    if (!of_label.empty()) {
      medians.push_back(median(of_label));
    }
  }
  return {std::log(median(medians)), std::ssize(medians)};
}

}  // namespace cellwarp::walking
