#include "stats/student_t.hpp"

#include <numbers>

#include "stats/bisection.hpp"

namespace cellwarp::stats {

StudentT::StudentT(double df) : df_(df), null_(df), interval_multiplier_(critical_value(0.05)) {
  pieces_.reserve(piece_count);
  for (int piece = 0; piece < piece_count; ++piece) {
    pieces_.push_back(interpolate(piece));
  }
}

double StudentT::critical_value(double p) const {
  const double log_t =
      bisect(-40, 300, [&](double trial) { return exact_log_p(std::exp(trial)) > std::log(p); });
  return std::exp(log_t);
}

// Interpolates at Chebyshev's extrema. They include the piece's start, so that t = 0 gives p = 1.
StudentT::Polynomial StudentT::interpolate(int piece) const {
  Polynomial nodes;
  Polynomial values;
  for (int i = 0; i <= degree; ++i) {
    nodes[i] = (1 - std::cos(std::numbers::pi * i / degree)) / 2;
    values[i] = exact_log_p((piece + nodes[i]) / pieces_per_unit);
  }
  // Divided differences, then from Newton's form to powers (Bjorck and Pereyra 1970).
  for (int order = 1; order <= degree; ++order) {
    for (int i = degree; i >= order; --i) {
      values[i] = (values[i] - values[i - 1]) / (nodes[i] - nodes[i - order]);
    }
  }
  for (int order = degree - 1; order >= 0; --order) {
    for (int i = order; i < degree; ++i) {
      values[i] -= nodes[order] * values[i + 1];
    }
  }
  return values;
}

}  // namespace cellwarp::stats
