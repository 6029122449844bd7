#pragma once

#include "backend/kd_search.hpp"
#include "backend/neighbor_lists.hpp"

namespace cellwarp::cpu {

/// Fills the lists of the points at the positions `begin` to `end` of the tree.
void search_tree_range(const DeviceKdTree& tree, const NeighborLists& lists, Index begin,
                       Index end);

}  // namespace cellwarp::cpu
