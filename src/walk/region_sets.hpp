#pragma once

#include <span>

#include "cellwarp/walk.hpp"
#include "walk/cell_graph.hpp"
#include "walk/permutations.hpp"

namespace cellwarp::walking {

/// Walks with the region sets as further nodes, and returns their influence on the labels.
/// `set_edges` is cells x sets, without their weight.
RegionSetScores score_region_sets(const Context& context, const WalkData& data,
                                  const CellGraph& graph, const EdgePermutation& labels,
                                  std::span<const double> leaf_weights, Matrix<float> set_edges);

}  // namespace cellwarp::walking
