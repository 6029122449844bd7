#pragma once

#include <cmath>
#include <vector>

#include "cellwarp/embed.hpp"

namespace cellwarp::embedding {

/// Sums of some function of a feature's counts, over the cells.
struct Moments {
  double sum = 0;
  double square = 0;

  void add(double value) {
    sum += value;
    square += value * value;
  }
  double mean(Index cells) const { return sum / static_cast<double>(cells); }
  /// With the divisor cells - 1. Exactly 0 where the values differ only by rounding.
  double variance(Index cells) const {
    const double spread = square - sum * mean(cells);
    return spread <= 1e-10 * square ? 0 : spread / static_cast<double>(cells - 1);
  }
};

/// What one pass over the counts finds. A count is 1 if `binarize` is set.
struct CountSums {
  /// What each cell's counts are multiplied by to add up to `target_sum`; 0 for an empty cell.
  std::vector<double> cell_factors;
  /// For each feature: of the normalised counts for PCA, and of the counts themselves for LSI.
  std::vector<Moments> features;
};

/// Throws InputError for a count that is negative or not finite.
CountSums sum_counts(const Context& context, const CountSource& counts,
                     const EmbedOptions& options);

/// For each feature, the moments of its values as they are. Throws InputError unless they are
/// finite.
std::vector<Moments> sum_values(const Context& context, const CountSource& values);

/// For each feature, the moments of ln(1 + normalised count).
std::vector<Moments> sum_logarithms(const Context& context, const CountSource& counts,
                                    const std::vector<double>& cell_factors, bool binarize);

}  // namespace cellwarp::embedding
