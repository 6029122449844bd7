#pragma once

#include <vector>

#include "cellwarp/walk.hpp"
#include "walk/diffusion.hpp"

namespace cellwarp::walking {

/// Turns each node's influence into a score with mean 0 and maximum 1 over the cells.
struct ScoreScale {
  std::vector<double> means;
  std::vector<double> factors;

  float score(Index node, double influence) const {
    return static_cast<float>((influence - means[node]) * factors[node]);
  }
};

struct ScoredCells {
  CellLabels labels;
  ScoreScale scale;
};

/// Cells that are not `has_counts` take no part.
ScoredCells label_cells(const Context& context, const Diffusion& diffusion, const LabelNodes& nodes,
                        const std::vector<bool>& has_counts);

/// Sets `best[s]` to the leaf of label set s with the highest score.
void best_leaf_by_set(const LabelNodes& nodes, std::span<const float> scores,
                      std::span<NodeId> best);

}  // namespace cellwarp::walking
