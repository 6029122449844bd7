#include "abundance/dispersion_table.hpp"

#include <cmath>
#include <map>
#include <vector>

#include "stats/gamma_functions.hpp"

namespace cellwarp::abundance {
namespace {

struct Knot {
  double value = 0;
  double slope = 0;
};

/// log Gamma(x) - x log x + x, and its derivative. For large x, Stirling's series gives them
/// without cancellation.
Knot reduced_log_gamma(double x) {
  const double log_x = std::log(x);
  if (x < 30) {
    return {stats::log_gamma(x) - x * log_x + x, stats::digamma(x) - log_x};
  }
  constexpr double log_root_two_pi = 0.9189385332046728;
  const double w = 1 / x;
  return {log_root_two_pi - log_x / 2 + w * (1.0 / 12 - w * w / 360),
          -w * (0.5 + w * (1.0 / 12 - w * w / 120))};
}

/// The slope is per knot spacing.
Knot saturated_likelihood(const std::map<double, double>& frequencies, Index knot) {
  const double spacing = 1 / DispersionTable::knots_per_unit;
  const double phi = std::exp(DispersionTable::first_knot + static_cast<double>(knot) * spacing);
  const Knot at_zero = reduced_log_gamma(phi);
  Knot sum;
  for (const auto& [count, frequency] : frequencies) {
    const Knot at_count = reduced_log_gamma(count + phi);
    sum.value += frequency * (at_count.value - at_zero.value);
    sum.slope += frequency * (at_count.slope - at_zero.slope) * phi * spacing;
  }
  return sum;
}

}  // namespace

DispersionTable::DispersionTable(const Matrix<double>& counts)
    : coefficients(counts.cols(), pieces * terms, 0) {
  // Values are relative to phi = e^3, to keep them small where chains usually are.
  constexpr auto typical_knot = static_cast<Index>((3 - first_knot) * knots_per_unit);
  for (Index leaf = 0; leaf < counts.cols(); ++leaf) {
    std::map<double, double> frequencies;
    for (Index sample = 0; sample < counts.rows(); ++sample) {
      frequencies[counts(sample, leaf)] += 1;
    }
    std::vector<Knot> knots;
    for (Index knot = 0; knot <= pieces; ++knot) {
      knots.push_back(saturated_likelihood(frequencies, knot));
    }
    for (Index piece = 0; piece < pieces; ++piece) {
      const Knot& left = knots[piece];
      const Knot& right = knots[piece + 1];
      const double rise = right.value - left.value;
      const bool straight = piece == 0 || piece == pieces - 1;
      float* term = &coefficients(leaf, piece * terms);
      term[0] = static_cast<float>(left.value - knots[typical_knot].value);
      term[1] = static_cast<float>(straight ? rise : left.slope);
      if (!straight) {
        term[2] = static_cast<float>(3 * rise - 2 * left.slope - right.slope);
        term[3] = static_cast<float>(left.slope + right.slope - 2 * rise);
      }
    }
  }
}

}  // namespace cellwarp::abundance
