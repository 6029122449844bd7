#include "stats/leading_eigenvector.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "core/random_matrix.hpp"

namespace cellwarp::stats {
namespace {

TEST(LeadingEigenvector, FindsAPlantedDirectionAtAnyScale) {
  for (const Index size : {1, 2, 3, 21, 150}) {
    for (const double scale : {1e-20, 1.0, 1e20}) {
      for (const double floor : {0.0, 5.0}) {
        const Matrix<double> v = random_normal_matrix<double>(1, size, Random(size));
        Matrix<double> matrix(size, size, std::nan(""));
        for (Index i = 0; i < size; ++i) {
          for (Index j = 0; j <= i; ++j) {
            matrix(i, j) = scale * (v(0, i) * v(0, j) + (i == j ? floor : 0));
          }
        }
        const double sum = std::accumulate(v.data(), v.data() + size, 0.0);
        const double length =
            std::sqrt(std::inner_product(v.data(), v.data() + size, v.data(), 0.0));
        const std::vector<double> found = leading_eigenvector(matrix);
        for (Index i = 0; i < size; ++i) {
          ASSERT_NEAR(found[i], v(0, i) / std::copysign(length, sum), 1e-8) << size;
        }
      }
    }
  }
}

TEST(LeadingEigenvector, IsAUnitVectorWhenEveryDirectionTies) {
  for (const double diagonal : {0.0, 1.0}) {
    Matrix<double> matrix(4, 4, 0);
    for (Index i = 0; i < 4; ++i) {
      matrix(i, i) = diagonal;
    }
    const std::vector<double> found = leading_eigenvector(matrix);
    EXPECT_NEAR(std::inner_product(found.begin(), found.end(), found.begin(), 0.0), 1, 1e-12);
  }
}

}  // namespace
}  // namespace cellwarp::stats
