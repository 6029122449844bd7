#pragma once

#include <vector>

namespace cellwarp::stats {

/// The two-sided ln(p) of Wilcoxon's rank-sum test, as R gives it by default: exact for samples
/// under 50 without ties, else normal, with corrections for ties and continuity. NaN if a sample
/// is empty or all values are equal.
double rank_sum_log_pval(std::vector<double> first, std::vector<double> second);

}  // namespace cellwarp::stats
