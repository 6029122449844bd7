#pragma once

#include <cmath>

#include "core/host_device.hpp"
#include "stats/beta_distribution.hpp"

// The beta approximation to the permutation null of a gene's best variant (Ongen et al. 2016).
// A back end supplies averages over the permutations; the solvers here are shared.

namespace cellwarp::stats {

struct BetaNull {
  double shape1 = NAN;
  double shape2 = NAN;
  /// The degrees of freedom at which the p-values of the maxima follow this distribution.
  double true_df = NAN;
};

/// Weighted sums, over the permutation maxima, of functions of their p-values.
struct TailSums {
  double p = 0;
  double p_squared = 0;
  double log_p = 0;
  double log_rest = 0;

  CELLWARP_HOST_DEVICE void add(const LogTails& tails, double weight) {
    const double value = std::exp(tails.lower);
    p += weight * value;
    p_squared += weight * value * value;
    log_p += weight * tails.lower;
    log_rest += weight * tails.upper;
  }

  /// The first shape by the method of moments, if the weights add to 1.
  CELLWARP_HOST_DEVICE double moment_shape1() const {
    return p * (p * (1 - p) / (p_squared - p * p) - 1);
  }
};

/// r^2 / (1 - r^2) of a permutation maximum, kept away from where a log tail is infinite.
CELLWARP_HOST_DEVICE double bounded_odds(float r2) {
  const double bounded = std::fmin(std::fmax(static_cast<double>(r2), 1e-14), 1 - 1e-7);
  return bounded / (1 - bounded);
}

/// Whether a permutation's maximum counts against the observed one. Discrete data give exact ties,
/// which float32 rounding must not break in the gene's favour.
CELLWARP_HOST_DEVICE bool reaches(float permuted_r2, double observed_r2) {
  return permuted_r2 >= observed_r2 * (1 - 4e-6);
}

/// Maximum likelihood by Newton's method, from the moments. NaN if it does not converge.
CELLWARP_HOST_DEVICE BetaNull fit_shapes(const TailSums& means, double true_df) {
  constexpr int max_steps = 100;
  double a = means.moment_shape1();
  double b = a * (1 / means.p - 1);
  for (int step = 0; step < max_steps && a > 0 && b > 0; ++step) {
    const double excess_a = digamma(a) - digamma(a + b) - means.log_p;
    const double excess_b = digamma(b) - digamma(a + b) - means.log_rest;
    const double cross = trigamma(a + b);
    const double curve_a = trigamma(a) - cross;
    const double curve_b = trigamma(b) - cross;
    const double determinant = curve_a * curve_b - cross * cross;
    const double change_a = (curve_b * excess_a + cross * excess_b) / determinant;
    const double change_b = (cross * excess_a + curve_a * excess_b) / determinant;
    const double fall = std::fmax(change_a / a, change_b / b);
    const double damping = fall > 0.5 ? 0.5 / fall : 1;
    a -= damping * change_a;
    b -= damping * change_b;
    if (std::fabs(change_a) < 1e-6 * a && std::fabs(change_b) < 1e-6 * b) {
      return {a, b, true_df};
    }
  }
  return {};
}

/// Finds the degrees of freedom at which the first shape is 1, by secant steps on the log scale
/// inside a bracket, and fits both shapes there. `means_at(nu)` gives the averaged `TailSums`.
/// NaN if there is no root, as when all maxima are equal.
template <class MeansAt>
CELLWARP_HOST_DEVICE BetaNull fit_beta_null(double df, const MeansAt& means_at) {
  constexpr int max_steps = 40;
  double position = std::log(df);
  double low = position - 7;
  double high = position + 5;
  double slope = -1.5;
  double last_position = position;
  double last_value = 0;
  for (int step = 0; step < max_steps; ++step) {
    const TailSums means = means_at(std::exp(position));
    const double value = std::log(means.moment_shape1());
    if (std::fabs(value) < 1e-7) {
      return fit_shapes(means, std::exp(position));
    }
    (value > 0 ? low : high) = position;
    if (step > 0) {
      slope = (value - last_value) / (position - last_position);
    }
    last_position = position;
    last_value = value;
    position -= value / slope;
    if (!(position > low && position < high)) {
      position = (low + high) / 2;
    }
  }
  return {};
}

}  // namespace cellwarp::stats
