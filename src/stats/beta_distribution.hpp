#pragma once

#include <cmath>

#include "core/host_device.hpp"
#include "stats/gamma_functions.hpp"

namespace cellwarp::stats {

/// Natural logarithms of P(X <= x) and P(X > x).
struct LogTails {
  double lower;
  double upper;
};

/// The beta distribution, with tails in log space so that they do not underflow.
class BetaDistribution {
 public:
  CELLWARP_HOST_DEVICE BetaDistribution(double a, double b)
      : a_(a), b_(b), log_beta_(log_gamma(a) + log_gamma(b) - log_gamma(a + b)) {}

  /// Takes both log x and log(1 - x), because either may be too near 0 to recover from the other.
  CELLWARP_HOST_DEVICE LogTails log_tails(double log_x, double log_rest) const {
    const double log_front = a_ * log_x + b_ * log_rest - log_beta_;
    const double x = std::exp(log_x);
    if (x < (a_ + 1) / (a_ + b_ + 2)) {
      const double lower = log_front + std::log(continued_fraction(a_, b_, x) / a_);
      return {lower, std::log1p(-std::exp(lower))};
    }
    const double upper = log_front + std::log(continued_fraction(b_, a_, std::exp(log_rest)) / b_);
    return {std::log1p(-std::exp(upper)), upper};
  }

 private:
  /// DLMF 8.17.22 by the forward recurrence, rescaled so that the newest denominator is 1.
  CELLWARP_HOST_DEVICE static double continued_fraction(double a, double b, double x) {
    constexpr int max_steps = 2000;
    double earlier_numerator = 0;
    double earlier_denominator = 1;
    double value = 1;
    for (int m = 0; m < max_steps; ++m) {
      const double middle = a + 2 * m + 1;
      const double odd = -(a + m) * (a + b + m) * x / ((middle - 1) * middle);
      const double even = (m + 1) * (b - m - 1) * x / (middle * (middle + 1));
      const double numerator = value + odd * earlier_numerator;
      const double denominator = 1 + odd * earlier_denominator;
      const double rescale = 1 / (denominator + even);
      const double next = (numerator + even * value) * rescale;
      if (!(std::fabs(next - value) > 1e-14 * std::fabs(next))) {
        return next;
      }
      earlier_numerator = numerator * rescale;
      earlier_denominator = denominator * rescale;
      value = next;
    }
    return value;
  }

  double a_;
  double b_;
  double log_beta_;
};

/// The null distribution of a squared partial correlation with `df` degrees of freedom.
class CorrelationNull {
 public:
  CELLWARP_HOST_DEVICE explicit CorrelationNull(double df) : unexplained_(df / 2, 0.5) {}

  /// `lower` is the log of the two-sided p-value. `odds` is r^2 / (1 - r^2), which is t^2 / df.
  CELLWARP_HOST_DEVICE LogTails log_tails(double odds) const {
    const double log_unexplained = -std::log1p(odds);
    return unexplained_.log_tails(log_unexplained, std::log(odds) + log_unexplained);
  }

 private:
  BetaDistribution unexplained_;
};

}  // namespace cellwarp::stats
