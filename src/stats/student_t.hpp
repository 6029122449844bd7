#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "stats/beta_distribution.hpp"

namespace cellwarp::stats {

/// Two-sided tests against Student's t distribution, for many statistics at one `df`.
class StudentT {
 public:
  explicit StudentT(double df);

  double df() const { return df_; }
  /// The 97.5% quantile: a 95% interval is this many standard errors either side.
  double interval_multiplier() const { return interval_multiplier_; }

  /// The natural log of the two-sided p-value, to about 1e-11. NaN stays NaN.
  double log_p(double t) const {
    const double position = std::fabs(t) * pieces_per_unit;
    if (!(position < piece_count)) {
      return std::isinf(t) ? -INFINITY : exact_log_p(t);
    }
    const int piece = static_cast<int>(position);
    const Polynomial& coefficients = pieces_[piece];
    const double offset = position - piece;
    double value = coefficients[degree];
    for (int power = degree - 1; power >= 0; --power) {
      value = value * offset + coefficients[power];
    }
    return value;
  }

  /// The |t| whose two-sided p-value is `p`.
  double critical_value(double p) const;

 private:
  static constexpr int degree = 7;
  static constexpr int pieces_per_unit = 8;
  static constexpr int piece_count = 12 * pieces_per_unit;
  using Polynomial = std::array<double, degree + 1>;

  double exact_log_p(double t) const { return null_.log_tails(t * t / df_).lower; }
  Polynomial interpolate(int piece) const;

  double df_;
  CorrelationNull null_;
  double interval_multiplier_;
  std::vector<Polynomial> pieces_;
};

}  // namespace cellwarp::stats
