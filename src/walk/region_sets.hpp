#pragma once

#include <span>

#include "cellwarp/walk.hpp"
#include "walk/cell_graph.hpp"

namespace cellwarp::walking {

/// Walks with the region sets as further nodes, and returns their influence on the labels. Both
/// `set_edges` (cells x sets) and `label_edges` (cells x leaves) are without their weights.
RegionSetScores score_region_sets(const Context& context, const CellGraph& graph,
                                  const LabelNodes& nodes, const Matrix<float>& label_edges,
                                  std::span<const double> leaf_weights, Matrix<float> set_edges,
                                  const WalkOptions& options);

}  // namespace cellwarp::walking
