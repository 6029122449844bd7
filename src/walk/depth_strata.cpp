#include "walk/depth_strata.hpp"

#include <algorithm>
#include <cmath>

namespace cellwarp::walking {

DepthStrata stratify(std::span<const std::int32_t> depths, double log_width) {
  DepthStrata strata{.of_cell = std::vector<std::uint8_t>(depths.size(), 0), .count = 1};
  std::vector<std::int32_t> positive(depths.begin(), depths.end());
  std::erase(positive, 0);
  if (positive.empty()) {
    return strata;
  }
  const auto middle = positive.begin() + std::ssize(positive) / 2;
  std::ranges::nth_element(positive, middle);
  const auto bin = [&, median = static_cast<double>(*middle)](std::int32_t depth) {
    return std::lround(std::log(depth / median) / log_width);
  };
  const auto [least, most] = std::ranges::minmax(positive);
  const Index lowest_bin = bin(least);
  strata.count = bin(most) - lowest_bin + 2;
  for (std::size_t cell = 0; cell < depths.size(); ++cell) {
    if (depths[cell] > 0) {
      strata.of_cell[cell] = static_cast<std::uint8_t>(bin(depths[cell]) - lowest_bin + 1);
    }
  }
  return strata;
}

}  // namespace cellwarp::walking
