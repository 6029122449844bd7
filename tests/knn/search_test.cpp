#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cellwarp/knn.hpp"
#include "core/random.hpp"
#include "support/devices.hpp"
#include "support/naive_neighbors.hpp"

namespace cellwarp {
namespace {

using test::clustered_points;
using test::has_exact_neighbors;
using ::testing::AllOf;
using ::testing::HasSubstr;

Context cpu(int threads = 1) {
  return Context({.device = "cpu", .threads = threads});
}

std::string refusal(const Matrix<double>& points, const KnnOptions& options,
                    const Context& context = cpu()) {
  try {
    nearest_neighbors(context, points.view(), options);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Knn, IsExactOnRandomShapesScalesAndRoundings) {
  const Context context = cpu(2);
  Random random(11);
  for (int trial = 0; trial < 36; ++trial) {
    const Index size = 2 + random.below(4000);
    const Index dimensions = 1 + random.below(trial % 6 == 0 ? 200 : 24);
    const Index k = 1 + random.below(std::min<Index>(size - 1, trial % 4 == 1 ? 400 : 70));
    Matrix<double> points = clustered_points(size, dimensions, 1 + random.below(40),
                                             std::exp(2 * random.normal()), trial);
    const double decay = random.uniform();
    for (Index i = 0; i < size; ++i) {
      for (Index axis = 0; axis < dimensions; ++axis) {
        const double value = points(i, axis) * std::pow(decay, trial % 2 * axis);
        points(i, axis) = trial % 3 == 0 ? std::round(value) : value;
      }
    }
    const NeighborGraph graph = nearest_neighbors(context, points.view(), {.k = k});
    ASSERT_TRUE(has_exact_neighbors(graph, points, 1 + size / 300)) << "trial " << trial;
  }
}

TEST(Knn, GivesEqualBitsForAnyThreadCount) {
  for (const Index dimensions : {2, 30}) {
    const Matrix<double> points = clustered_points(20'000, dimensions, 12, 1.5);
    const NeighborGraph one = nearest_neighbors(cpu(1), points.view());
    const NeighborGraph five = nearest_neighbors(cpu(5), points.view());
    EXPECT_TRUE(one.indices == five.indices && one.distances == five.distances);
    EXPECT_TRUE(has_exact_neighbors(one, points, 67));
  }
}

TEST(Knn, TakesFloat32AndPaddedRows) {
  Matrix<double> points = clustered_points(500, 12, 3, 2);
  Matrix<float> narrow(500, 12);
  std::ranges::copy(points.values(), narrow.values().begin());
  std::ranges::copy(narrow.values(), points.values().begin());
  const MatrixView<const double> columns = std::as_const(points).view().col_range(2, 7);
  const MatrixView<const float> narrow_columns = std::as_const(narrow).view().col_range(2, 7);
  EXPECT_TRUE(has_exact_neighbors(nearest_neighbors(cpu(), columns), columns));
  EXPECT_TRUE(has_exact_neighbors(nearest_neighbors(cpu(), narrow_columns), columns));
}

TEST(Knn, HandlesScalesWhoseSquaresOverflowOrVanish) {
  const Matrix<double> points = clustered_points(300, 9, 2, 3);
  const NeighborGraph plain = nearest_neighbors(cpu(), points.view());
  for (const double scale : {0x1p900, 0x1p150, 0x1p-150, 0x1p-900}) {
    Matrix<double> scaled = points;
    std::ranges::for_each(scaled.values(), [scale](double& value) { value *= scale; });
    const NeighborGraph graph = nearest_neighbors(cpu(), scaled.view());
    EXPECT_TRUE(graph.indices == plain.indices);
    EXPECT_EQ(graph.distances(17, 4), plain.distances(17, 4) * scale);
  }
}

using KnnOnDevice = test::DeviceTest;

TEST_P(KnnOnDevice, RanksByCosine) {
  for (const Index dimensions : {2, 14}) {
    const Matrix<double> points = clustered_points(120, dimensions, 3, 1);
    const auto dot = [&](Index a, Index b) {
      return std::inner_product(&points(a, 0), &points(a, 0) + dimensions, &points(b, 0), 0.0);
    };
    const NeighborGraph graph =
        nearest_neighbors(context(), points.view(), {.k = 6, .metric = Metric::cosine});
    for (Index i = 0; i < points.rows(); ++i) {
      std::vector<std::pair<double, Index>> ranked;
      for (Index j = 0; j < points.rows(); ++j) {
        ranked.emplace_back(j == i ? 3 : 1 - dot(i, j) / std::sqrt(dot(i, i) * dot(j, j)), j);
      }
      std::ranges::sort(ranked);
      for (Index rank = 0; rank < graph.k(); ++rank) {
        ASSERT_EQ(graph.indices(i, rank), ranked[rank].second);
        ASSERT_NEAR(graph.distances(i, rank), ranked[rank].first, 1e-14);
      }
    }
  }
}

TEST_P(KnnOnDevice, IsExactOnPointsThatFillSeveralCaches) {
  // The emulated GPU's cache is small enough for these to take two launches.
  const Matrix<double> points =
      clustered_points(emulated() ? 330 : 40'000, emulated() ? 2000 : 20, 5, 1);
  const NeighborGraph graph = nearest_neighbors(context(), points.view(), {.k = 5});
  EXPECT_TRUE(has_exact_neighbors(graph, points, points.rows() / 100));
}

INSTANTIATE_ON_ALL_DEVICES(KnnOnDevice);

TEST(Knn, ApproximateSearchReachesAndReportsItsRecall) {
  const Matrix<double> points = clustered_points(60'000, 12, 1, 0);
  KnnOptions options{.k = 10, .min_recall = 0.9};
  const NeighborGraph exact = nearest_neighbors(cpu(2), points.view(), options);
  EXPECT_EQ(exact.recall, 1) << "few points are searched exactly";

  options.approximate_from = 0;
  const NeighborGraph rough = nearest_neighbors(cpu(2), points.view(), options);
  Index found = 0;
  for (Index i = 0; i < points.rows(); ++i) {
    for (const std::int32_t neighbor : rough.indices.row(i)) {
      found += std::ranges::count(exact.indices.row(i), neighbor);
    }
  }
  const double recall = static_cast<double>(found) / static_cast<double>(exact.indices.size());
  EXPECT_GE(recall, 0.9);
  EXPECT_LT(recall, 1);
  EXPECT_NEAR(rough.recall, recall, 0.015);
  EXPECT_TRUE(nearest_neighbors(cpu(3), points.view(), options).indices == rough.indices);
}

TEST(Knn, NamesCoordinatesThatAreNotFinite) {
  Matrix<double> points = clustered_points(4, 5, 1, 0);
  points(1, 3) = NAN;
  points(3, 0) = -HUGE_VAL;
  const std::vector<std::string> names = {"a", "b", "c", "d"};
  EXPECT_THAT(refusal(points, {.k = 2, .names = names}),
              AllOf(HasSubstr("2 of 4"), HasSubstr("row 2 'b'"), HasSubstr("row 4 'd'"),
                    HasSubstr("NaN in dimension 4")));
}

TEST(Knn, RefusesWhatItCannotSearch) {
  Matrix<double> points = clustered_points(10, 4, 1, 0);
  EXPECT_THAT(refusal(points, {.k = 10}), HasSubstr("1 to 9"));
  EXPECT_THAT(refusal(points, {.k = 0}), HasSubstr("1 to 9"));
  EXPECT_THAT(refusal(points, {.k = 2, .min_recall = 1.5}), HasSubstr("recall is 1.5"));
  EXPECT_THAT(refusal(Matrix<double>(1, 4, 0), {.k = 1}), HasSubstr("1 x 4"));
  EXPECT_THAT(refusal(Matrix<double>(5, 0), {.k = 1}), HasSubstr("5 x 0"));
  std::ranges::fill(points.row(6), 0);
  EXPECT_THAT(refusal(points, {.k = 2, .metric = Metric::cosine}), HasSubstr("row 7"));
}

TEST(Knn, RefusesAResultBeyondTheMemoryBudget) {
  const Context small({.device = "cpu", .memory_bytes = Index{1} << 30});
  EXPECT_THAT(refusal(clustered_points(50'000, 2, 1, 0), {.k = 40'000}, small),
              HasSubstr("lower k or raise the budget"));
}

}  // namespace
}  // namespace cellwarp
