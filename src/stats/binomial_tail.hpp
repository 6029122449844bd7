#pragma once

#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::stats {

/// ln(k!) for k from 0 to `largest`.
std::vector<double> log_factorials(Index largest);

/// Upper tails of a binomial distribution, in logarithms, so that none underflows.
class BinomialTail {
 public:
  /// `log_factorials` must reach `trials`, and outlive this.
  BinomialTail(const std::vector<double>& log_factorials, Index trials, double probability);

  /// ln P(X >= count).
  double log_tail(Index count) const;

  /// The largest P(X >= count), over the counts above the mean, that is at most exp(log_level), as
  /// a share of that level. This is the chance that the test's p-value reaches the level.
  double attained_share(double log_level) const;

 private:
  double log_mass(Index count) const;
  /// P(X >= count) / P(X = count), for a count above the mean.
  double tail_over_mass(Index count) const;

  const std::vector<double>& log_factorials_;
  Index trials_;
  double probability_;
  double log_success_;
  double log_failure_;
};

}  // namespace cellwarp::stats
