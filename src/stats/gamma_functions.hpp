#pragma once

#include <cmath>

#include "core/host_device.hpp"

// For positive arguments. Each recurs upwards to where its asymptotic series is good to 1e-14.

namespace cellwarp::stats {

inline constexpr double gamma_series_start = 10;

/// Unlike std::lgamma, this writes no global sign, so threads may share it.
CELLWARP_HOST_DEVICE double log_gamma(double x) {
  constexpr double log_root_two_pi = 0.9189385332046728;
  double product = 1;
  for (; x < gamma_series_start; x += 1) {
    product *= x;
  }
  const double w = 1 / (x * x);
  const double tail = 1.0 / 1260 - w * (1.0 / 1680 - w * (1.0 / 1188 - w * 691.0 / 360360));
  const double series = (1.0 / 12 - w * (1.0 / 360 - w * tail)) / x;
  return (x - 0.5) * std::log(x) - x + log_root_two_pi + series - std::log(product);
}

CELLWARP_HOST_DEVICE double digamma(double x) {
  double skipped = 0;
  for (; x < gamma_series_start; x += 1) {
    skipped += 1 / x;
  }
  const double w = 1 / (x * x);
  const double tail = 1.0 / 252 - w * (1.0 / 240 - w * (1.0 / 132 - w * 691.0 / 32760));
  return std::log(x) - 0.5 / x - w * (1.0 / 12 - w * (1.0 / 120 - w * tail)) - skipped;
}

CELLWARP_HOST_DEVICE double trigamma(double x) {
  double skipped = 0;
  for (; x < gamma_series_start; x += 1) {
    skipped += 1 / (x * x);
  }
  const double w = 1 / (x * x);
  const double tail = 1.0 / 42 - w * (1.0 / 30 - w * (5.0 / 66 - w * 691.0 / 2730));
  return skipped + (1 + 0.5 / x + w * (1.0 / 6 - w * (1.0 / 30 - w * tail))) / x;
}

}  // namespace cellwarp::stats
