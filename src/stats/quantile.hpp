#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace cellwarp::stats {

/// With linear interpolation; NaN for no values. Reorders `values`.
inline double quantile(std::span<double> values, double share) {
  if (values.empty()) {
    return std::nan("");
  }
  const double position = share * static_cast<double>(values.size() - 1);
  const auto lower = values.begin() + static_cast<std::ptrdiff_t>(position);
  std::ranges::nth_element(values, lower);
  const double beyond = position - std::floor(position);
  return beyond == 0 ? *lower
                     : std::lerp(*lower, *std::min_element(lower + 1, values.end()), beyond);
}

inline double median(std::vector<double> values) {
  return quantile(values, 0.5);
}

}  // namespace cellwarp::stats
