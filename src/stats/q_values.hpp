#pragma once

#include <optional>
#include <span>
#include <vector>

namespace cellwarp::stats {

/// Storey's estimate of the share of true nulls, at most 1. Without `lambda`, the estimates at
/// 0.05 to 0.95 are smoothed by a cubic spline of 3 degrees of freedom and read at 0.95. The result
/// can be 0 or less when p-values are few. NaN is not counted.
double null_share(std::span<const double> p_values, std::optional<double> lambda);

/// `null_share`, unless the p-values are too few to give one. The share should then be taken as 1.
std::optional<double> usable_null_share(std::span<const double> p_values,
                                        std::optional<double> lambda);

/// Benjamini-Hochberg adjusted p-values times `share_of_nulls`.
std::vector<double> q_values(std::span<const double> p_values, double share_of_nulls);

}  // namespace cellwarp::stats
