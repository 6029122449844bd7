#pragma once

#include <gtest/gtest.h>

#include "cellwarp/knn.hpp"

namespace cellwarp::test {

/// Whether every `row_step`-th row of `graph` holds the Euclidean neighbours that sorting all
/// distances gives: the same indices in the same order, at the same distances.
::testing::AssertionResult has_exact_neighbors(const NeighborGraph& graph,
                                               MatrixView<const double> points, Index row_step = 1);

/// Unit normal noise around `clusters` centres whose coordinates have the deviation `separation`.
Matrix<double> clustered_points(Index points, Index dimensions, Index clusters, double separation,
                                std::uint64_t seed = 1);

}  // namespace cellwarp::test
