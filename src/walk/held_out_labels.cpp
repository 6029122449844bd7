#include "walk/held_out_labels.hpp"

#include <algorithm>

namespace cellwarp::walking {
namespace {

/// What one peak adds to one cell's share for one leaf.
struct Contribution {
  std::int32_t cell;
  NodeId leaf;
  float share;
};

/// In order of cell and leaf, with one entry for each pair.
std::vector<Contribution> contributions_of(const HeldOutLabels& labels,
                                           std::span<const Index> peaks) {
  const SparseMatrix& weights = labels.markers.weights;
  const std::vector<Index>& columns = labels.layout.columns;
  std::vector<Contribution> all;
  for (const Index peak : peaks) {
    for (const auto [cell, share] : labels.marker_cells[peak]) {
      for (Index entry = weights.offsets[peak]; entry < weights.offsets[peak + 1]; ++entry) {
        const auto column = std::ranges::lower_bound(columns, weights.indices[entry]);
        if (column != columns.end() && *column == weights.indices[entry]) {
          all.push_back(
              {cell, static_cast<NodeId>(column - columns.begin()), share * weights.values[entry]});
        }
      }
    }
  }
  if (peaks.size() == 1) {
    return all;
  }
  std::ranges::stable_sort(all, {},
                           [](const Contribution& c) { return std::pair(c.cell, c.leaf); });
  std::vector<Contribution> merged;
  for (const Contribution& next : all) {
    if (!merged.empty() && merged.back().cell == next.cell && merged.back().leaf == next.leaf) {
      merged.back().share += next.share;
    } else {
      merged.push_back(next);
    }
  }
  return merged;
}

}  // namespace

std::vector<Relabelling> HeldOutLabels::without(std::span<const Index> peaks) const {
  std::vector<Relabelling> relabellings;
  if (marker_cells.empty()) {
    return relabellings;
  }
  const std::vector<Contribution> contributions = contributions_of(*this, peaks);
  const NodeId leaves = layout.nodes.leaves;
  std::vector<double> inflow(leaves);
  std::vector<float> scores(leaves);
  std::vector<NodeId> best(cells.labels.label_by_set.cols());
  for (auto next = contributions.begin(); next != contributions.end();) {
    // The cell's equation is degree * influence = inflow, with its self-loop moved to the left.
    const std::int32_t cell = next->cell;
    double degree = diffusion.cell_degrees[cell] - alpha * self_weight;
    for (NodeId leaf = 0; leaf < leaves; ++leaf) {
      inflow[leaf] = degree * cells.labels.influence(cell, leaf);
    }
    for (; next != contributions.end() && next->cell == cell; ++next) {
      const float share = shares(cell, layout.columns[next->leaf]);
      const double change =
          leaf_weights[next->leaf] * (std::max(0.0F, share - next->share) - std::max(0.0F, share));
      degree += change;
      for (NodeId leaf = 0; leaf < leaves; ++leaf) {
        inflow[leaf] += alpha * change * diffusion.among_labels(next->leaf, leaf);
      }
    }
    for (NodeId leaf = 0; leaf < leaves; ++leaf) {
      scores[leaf] = cells.scale.score(leaf, degree > 0 ? inflow[leaf] / degree : 0);
    }
    best_leaf_by_set(layout.nodes, scores, best);
    for (Index set = 0; set < std::ssize(best); ++set) {
      if (const NodeId before = cells.labels.label_by_set(cell, set); before != best[set]) {
        relabellings.push_back({cell, before, best[set]});
      }
    }
  }
  return relabellings;
}

}  // namespace cellwarp::walking
