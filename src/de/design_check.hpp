#pragma once

#include "cellwarp/de.hpp"
#include "de/sampling_levels.hpp"

namespace cellwarp::de {

/// Asks, from the metadata alone, whether the random terms are at the level at which the tested
/// columns vary. `suggested_formula` is empty if the problem is a lack of replicates.
DesignReport check_design(const Formula& formula, const Design& design,
                          const Matrix<double>& contrast, const SamplingLevels& levels);

}  // namespace cellwarp::de
