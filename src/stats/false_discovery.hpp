#pragma once

#include <span>
#include <vector>

namespace cellwarp::stats {

/// Benjamini-Hochberg adjusted p-values, in the order given. A NaN stays NaN and is not counted.
/// With positive `weights`, the share of false calls is weighted by them.
std::vector<double> benjamini_hochberg(std::span<const double> p_values,
                                       std::span<const double> weights = {});

}  // namespace cellwarp::stats
