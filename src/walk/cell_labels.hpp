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

/// Memory for `label_cells`. Its pages are touched, which costs more than filling them later.
CellLabels allocate_labels(const Context& context, Index cells, const LabelNodes& nodes);

/// Fills in `labels`. Cells that are not `has_counts` take no part.
ScoredCells label_cells(const Context& context, const Diffusion& diffusion, const LabelNodes& nodes,
                        const std::vector<bool>& has_counts, CellLabels labels);

/// Sets `best[s]` to the leaf of label set s with the highest score.
void best_leaf_by_set(const LabelNodes& nodes, std::span<const float> scores,
                      std::span<NodeId> best);

}  // namespace cellwarp::walking
