#pragma once

// Upper tails, as natural logarithms that do not underflow.

namespace cellwarp::stats {

double log_normal_tail(double z);

/// The z whose standard normal upper tail is `p`, for p from 0 to 1.
double normal_upper_quantile(double p);

/// The tail beyond z of Pearson's type III: a gamma distribution with mean 0, variance 1 and the
/// given positive skewness.
double log_pearson3_tail(double z, double skewness);

double log_f_tail(double statistic, double numerator_df, double denominator_df);

}  // namespace cellwarp::stats
