#pragma once

#include <vector>

#include "cellwarp/de.hpp"
#include "de/gene_fits.hpp"
#include "de/sampling_levels.hpp"

namespace cellwarp::de {

/// Mundlak's model: the tested column x becomes x less its individual's mean, and that mean is
/// added as the last column. Individuals get a random intercept if they have none.
struct SplitModel {
  /// Throws InputError unless one column is tested, which varies within and between individuals.
  SplitModel(const Design& whole, const Matrix<double>& tested, const SamplingLevels& levels);

  Design design;
  /// The slope within, less the slope between.
  Matrix<double> contrast;
  /// One unit within an individual, then one unit between individuals.
  std::vector<Comparison> comparisons;
};

std::vector<SplitResult> finish_split(GeneFits& fits, bool is_calibrated);

}  // namespace cellwarp::de
