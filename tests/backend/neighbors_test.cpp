#include <algorithm>
#include <cmath>

#include "core/random_matrix.hpp"
#include "support/devices.hpp"
#include "support/naive_neighbors.hpp"

namespace cellwarp {
namespace {

using test::clustered_points;

class NeighborSearch : public test::DeviceTest {
 protected:
  /// Enough points for several blocks on a CPU, and for several tiles on the emulator.
  Index many() const { return emulated() ? 150 : 3000; }

  ::testing::AssertionResult finds_exact(const Matrix<double>& points, Index k) const {
    const NeighborGraph graph = nearest_neighbors(context(), points.view(), {.k = k});
    return test::has_exact_neighbors(graph, points, 1 + points.rows() / 500);
  }
};

TEST_P(NeighborSearch, IsExactOnAwkwardShapes) {
  struct Shape {
    Index points;
    Index dimensions;
    Index k;
  };
  const Shape shapes[] = {{2, 1, 1},    {2, 4, 1},    {25, 2, 24},  {65, 12, 64},
                          {64, 13, 1},  {129, 5, 8},  {70, 50, 17}, {97, 3, 9},
                          {33, 129, 5}, {90, 128, 3}, {200, 1, 30}};
  for (const auto [points, dimensions, k] : shapes) {
    EXPECT_TRUE(finds_exact(clustered_points(points, dimensions, 1, 0), k))
        << points << " x " << dimensions << ", k " << k;
  }
}

TEST_P(NeighborSearch, IsExactAtAnySeparationOfClusters) {
  for (const double separation : {0.0, 1.0, 4.0, 1e9}) {
    EXPECT_TRUE(finds_exact(clustered_points(many(), 21, 7, separation), 15)) << separation;
  }
}

TEST_P(NeighborSearch, IsExactInManyDimensions) {
  EXPECT_TRUE(finds_exact(clustered_points(many() / 2, 203, 4, 0.5), 20));
}

TEST_P(NeighborSearch, ReachesBeyondClustersSmallerThanK) {
  const Index points = many() / 2;
  EXPECT_TRUE(finds_exact(clustered_points(points, 6, 5, 50), points / 5 + 3));
}

TEST_P(NeighborSearch, GivesTiesToTheLowerIndex) {
  for (const Index dimensions : {2, 3, 6}) {
    Matrix<double> lattice = clustered_points(many(), dimensions, 1, 0);
    for (double& coordinate : lattice.values()) {
      coordinate = std::round(2 * coordinate);
    }
    EXPECT_TRUE(finds_exact(lattice, 19)) << dimensions;
    EXPECT_TRUE(finds_exact(lattice, 101)) << dimensions;
  }
}

TEST_P(NeighborSearch, NeverMakesADuplicateItsOwnNeighbour) {
  for (const Index dimensions : {2, 9}) {
    EXPECT_TRUE(finds_exact(Matrix<double>(many(), dimensions, 2.5), 7));
    Matrix<double> points = clustered_points(many(), dimensions, 1, 0);
    for (Index i = 30; i < points.rows(); ++i) {
      // Groups of two, and three groups that are larger than k.
      std::ranges::copy(points.row(i < 50 ? i - 25 : i % 3), points.row(i).begin());
    }
    EXPECT_TRUE(finds_exact(points, 7));
  }
}

TEST_P(NeighborSearch, IsExactWithHugeOffsetsAndOutliers) {
  for (const Index dimensions : {3, 10}) {
    Matrix<double> points = clustered_points(many(), dimensions, 3, 2);
    for (Index i = 0; i < points.rows(); ++i) {
      points(i, 0) += 1e12;
    }
    points(7, 1) = 1e15;
    points(8, 2) = -1e5;
    EXPECT_TRUE(finds_exact(points, 11)) << dimensions;
  }
}

TEST_P(NeighborSearch, IsExactWhenDensitiesDifferWidely) {
  Matrix<double> points = clustered_points(many(), 8, 1, 0);
  Random random(5);
  for (Index i = 0; i < points.rows(); ++i) {
    const double scale = std::exp(4 * random.normal());
    std::ranges::for_each(points.row(i), [scale](double& coordinate) { coordinate *= scale; });
  }
  EXPECT_TRUE(finds_exact(points, 12));
}

TEST_P(NeighborSearch, IsExactAlongASortedCurve) {
  Matrix<double> points = clustered_points(many(), 7, 1, 0);
  for (Index i = 0; i < points.rows(); ++i) {
    for (Index axis = 0; axis < points.cols(); ++axis) {
      points(i, axis) = 1e-4 * points(i, axis) + std::sin(1e-3 * static_cast<double>(i * axis));
    }
  }
  EXPECT_TRUE(finds_exact(points, 10));
}

INSTANTIATE_ON_ALL_DEVICES(NeighborSearch);

}  // namespace
}  // namespace cellwarp
