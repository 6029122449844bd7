#include "support/naive_neighbors.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/random_matrix.hpp"

namespace cellwarp::test {

::testing::AssertionResult has_exact_neighbors(const NeighborGraph& graph,
                                               MatrixView<const double> points, Index row_step) {
  if (graph.points() != points.rows) {
    return ::testing::AssertionFailure() << "the graph has " << graph.points() << " rows";
  }
  std::vector<std::pair<double, Index>> others;
  for (Index i = 0; i < points.rows; i += row_step) {
    others.clear();
    for (Index j = 0; j < points.rows; ++j) {
      double square = 0;
      for (Index axis = 0; axis < points.cols; ++axis) {
        square += (points(i, axis) - points(j, axis)) * (points(i, axis) - points(j, axis));
      }
      if (j != i) {
        others.emplace_back(square, j);
      }
    }
    std::partial_sort(others.begin(), others.begin() + graph.k(), others.end());
    for (Index rank = 0; rank < graph.k(); ++rank) {
      const double distance = std::sqrt(others[rank].first);
      const bool close = std::abs(graph.distances(i, rank) - distance) <= 1e-13 * distance;
      if (graph.indices(i, rank) != others[rank].second || !close) {
        return ::testing::AssertionFailure()
               << "neighbour " << rank << " of point " << i << " is " << graph.indices(i, rank)
               << " at " << graph.distances(i, rank) << ", not " << others[rank].second << " at "
               << distance;
      }
    }
  }
  return ::testing::AssertionSuccess();
}

Matrix<double> clustered_points(Index points, Index dimensions, Index clusters, double separation,
                                std::uint64_t seed) {
  const Matrix<double> centres =
      random_normal_matrix<double>(clusters, dimensions, Random(seed, 1));
  Matrix<double> result = random_normal_matrix<double>(points, dimensions, Random(seed, 2));
  for (Index i = 0; i < points; ++i) {
    for (Index axis = 0; axis < dimensions; ++axis) {
      result(i, axis) += separation * centres(i % clusters, axis);
    }
  }
  return result;
}

}  // namespace cellwarp::test
