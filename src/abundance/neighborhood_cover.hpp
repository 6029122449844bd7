#pragma once

#include <vector>

#include "cellwarp/knn.hpp"
#include "cellwarp/neighborhoods.hpp"

namespace cellwarp::abundance {

/// Draws cells, moves each to the cell nearest the median of its neighbours, and returns the
/// neighbourhoods of the distinct ones, in the order of the cells.
std::vector<Neighborhood> cover_with_neighborhoods(const Context& context,
                                                   MatrixView<const double> points,
                                                   const NeighborGraph& graph,
                                                   const NeighborhoodOptions& options);

}  // namespace cellwarp::abundance
