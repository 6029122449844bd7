#pragma once

namespace cellwarp::stats {

/// The point of [low, high] at which `is_below` turns false, to the last few bits.
template <class IsBelow>
double bisect(double low, double high, const IsBelow& is_below) {
  constexpr int halvings = 60;
  for (int step = 0; step < halvings; ++step) {
    const double middle = (low + high) / 2;
    (is_below(middle) ? low : high) = middle;
  }
  return (low + high) / 2;
}

}  // namespace cellwarp::stats
