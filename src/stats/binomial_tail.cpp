#include "stats/binomial_tail.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace cellwarp::stats {
namespace {

/// A sum of falling terms ends at one that is this small a part of it.
constexpr double negligible = 1e-12;

}  // namespace

std::vector<double> log_factorials(Index largest) {
  std::vector<double> values(largest + 1, 0);
  long double sum = 0;
  for (Index k = 2; k <= largest; ++k) {
    sum += std::log(static_cast<double>(k));
    values[k] = static_cast<double>(sum);
  }
  return values;
}

BinomialTail::BinomialTail(const std::vector<double>& log_factorials, Index trials,
                           double probability)
    : log_factorials_(log_factorials),
      trials_(trials),
      probability_(std::clamp(probability, std::numeric_limits<double>::min(),
                              1 - std::numeric_limits<double>::epsilon())),
      log_success_(std::log(probability_)),
      log_failure_(std::log1p(-probability_)) {}

double BinomialTail::log_mass(Index count) const {
  return log_factorials_[trials_] - log_factorials_[count] - log_factorials_[trials_ - count] +
         count * log_success_ + (trials_ - count) * log_failure_;
}

double BinomialTail::tail_over_mass(Index count) const {
  const double odds = probability_ / (1 - probability_);
  double sum = 1;
  double term = 1;
  for (Index k = count; k < trials_ && term > negligible * sum; ++k) {
    term *= odds * (trials_ - k) / (k + 1);
    sum += term;
  }
  return sum;
}

double BinomialTail::log_tail(Index count) const {
  if (count <= 0) {
    return 0;
  }
  if (count > trials_ * probability_) {
    return std::min(0.0, log_mass(count) + std::log(tail_over_mass(count)));
  }
  const double inverse_odds = (1 - probability_) / probability_;
  double term = std::exp(log_mass(count - 1));
  double below = term;
  for (Index k = count - 1; k > 0 && term > negligible * below; --k) {
    term *= inverse_odds * k / (trials_ - k + 1);
    below += term;
  }
  return std::log1p(-below);
}

double BinomialTail::attained_share(double log_level) const {
  // The tail is no less than the mass, which falls above the mean, so the search can start where
  // the mass reaches the level.
  const auto above_mean =
      std::views::iota(static_cast<Index>(trials_ * probability_) + 1, trials_ + 1);
  const auto start = std::ranges::partition_point(
      above_mean, [&](Index count) { return log_mass(count) > log_level + 1e-9; });
  if (start == above_mean.end()) {
    return 0;
  }
  double mass = std::exp(log_mass(*start) - log_level);
  double tail = mass * tail_over_mass(*start);
  const double odds = probability_ / (1 - probability_);
  for (Index count = *start; tail > 1 + 1e-9; ++count) {
    tail -= mass;
    mass *= odds * (trials_ - count) / (count + 1);
  }
  return std::max(tail, 0.0);
}

}  // namespace cellwarp::stats
