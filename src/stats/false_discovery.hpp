#pragma once

#include <span>
#include <vector>

namespace cellwarp::stats {

/// Benjamini-Hochberg adjusted p-values, in the order given. A NaN stays NaN and is not counted.
std::vector<double> benjamini_hochberg(std::span<const double> p_values);

}  // namespace cellwarp::stats
