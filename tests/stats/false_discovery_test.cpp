#include "stats/false_discovery.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>

namespace cellwarp::stats {
namespace {

/// The smallest level at which the step-up procedure rejects `p`.
double by_definition(const std::vector<double>& all, double p) {
  double smallest = 1;
  for (const double threshold : all) {
    if (threshold >= p) {
      const auto rejected = std::ranges::count_if(all, [&](double x) { return x <= threshold; });
      smallest = std::min(smallest, threshold * all.size() / rejected);
    }
  }
  return smallest;
}

TEST(BenjaminiHochberg, FollowsItsDefinitionWithTies) {
  EXPECT_TRUE(rc::check([] {
    std::vector<double> p_values;
    for (const int percent : *rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 101))) {
      p_values.push_back(percent / 100.0);
    }
    const std::vector<double> adjusted = benjamini_hochberg(p_values);
    for (std::size_t i = 0; i < p_values.size(); ++i) {
      RC_ASSERT(std::abs(adjusted[i] - by_definition(p_values, p_values[i])) < 1e-15);
    }
  }));
}

TEST(BenjaminiHochberg, LeavesOutMissingValues) {
  const std::vector<double> adjusted = benjamini_hochberg(std::vector<double>{0.01, NAN, 0.04});
  EXPECT_DOUBLE_EQ(adjusted[0], 0.02);
  EXPECT_TRUE(std::isnan(adjusted[1]));
  EXPECT_DOUBLE_EQ(adjusted[2], 0.04);
}

}  // namespace
}  // namespace cellwarp::stats
