#include "core/random.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <map>

namespace cellwarp {
namespace {

constexpr int draws = 120000;

TEST(Random, GivesADrawByItsNumberAlone) {
  Random in_turn(7, 3);
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(in_turn.bits(), Random(7, 3).bits_at(i));
  }
  EXPECT_NE(Random(7, 3).bits(), Random(3, 7).bits());
}

TEST(Random, GivesUncorrelatedStandardNormalsOnNeighbouringStreams) {
  double sum = 0;
  double squares = 0;
  double products = 0;
  for (int stream = 0; stream < draws; ++stream) {
    const double value = Random(1, stream).normal();
    sum += value;
    squares += value * value;
    products += value * Random(1, stream + 1).normal();
  }
  const double four_errors = 4 / std::sqrt(draws);
  EXPECT_NEAR(sum / draws, 0, four_errors);
  EXPECT_NEAR(squares / draws, 1, four_errors * std::sqrt(2));
  EXPECT_NEAR(products / draws, 0, four_errors);
}

TEST(Random, ShufflesIntoEveryOrderEquallyOften) {
  std::map<std::array<int, 4>, int> counts;
  for (int stream = 0; stream < draws; ++stream) {
    std::array order = {0, 1, 2, 3};
    Random(1, stream).shuffle(order.data(), 4);
    ++counts[order];
  }
  ASSERT_EQ(counts.size(), 24U);
  constexpr double expected = draws / 24.0;
  for (const auto& [order, count] : counts) {
    EXPECT_NEAR(count, expected, 4 * std::sqrt(expected));
  }
}

}  // namespace
}  // namespace cellwarp
