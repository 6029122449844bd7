#include "stats/tails.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

namespace cellwarp::stats {
namespace {

TEST(NormalTail, MatchesExtendedPrecisionAndDoesNotUnderflow) {
  for (const double z : {-40.0, -1.0, 0.0, 1.96, 35.9, 36.1, 38.0, 100.0}) {
    const long double expected = std::log(std::erfc(z / std::numbers::sqrt2_v<long double>) / 2);
    EXPECT_NEAR(log_normal_tail(z), expected, 1e-12 * (1 + z * z)) << z;
  }
  const double huge = 1e5;
  EXPECT_NEAR(log_normal_tail(huge),
              -huge * huge / 2 - std::log(huge * std::sqrt(2 * std::numbers::pi)), 1e-5);
}

TEST(NormalTail, QuantileInvertsIt) {
  for (const double p : {1e-200, 1e-9, 0.05, 0.5, 0.99}) {
    EXPECT_NEAR(log_normal_tail(normal_upper_quantile(p)), std::log(p), 1e-10);
  }
}

TEST(Pearson3Tail, IsExponentialForASkewnessOfTwo) {
  EXPECT_EQ(log_pearson3_tail(-1.5, 2), 0);
  for (const double z : {-0.5, 0.0, 3.0, 600.0, 700.0, 1e6}) {
    EXPECT_NEAR(log_pearson3_tail(z, 2), -(z + 1), 1e-12 * (2 + z));
  }
}

TEST(Pearson3Tail, IsAPoissonSumForAWholeShape) {
  for (const double z : {0.0, 4.0, 500.0}) {
    const double x = 4 + 2 * z;
    EXPECT_NEAR(log_pearson3_tail(z, 1), -x + std::log(1 + x + x * x / 2 + x * x * x / 6), 1e-10);
  }
}

TEST(Pearson3Tail, BecomesNormalWithoutSkewness) {
  EXPECT_NEAR(log_pearson3_tail(2, 0), log_normal_tail(2), 1e-3);
  EXPECT_NEAR(log_pearson3_tail(50, 0) / log_normal_tail(50), 1, 1e-2);
}

}  // namespace
}  // namespace cellwarp::stats
