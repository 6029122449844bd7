#pragma once

#include "cellwarp/array.hpp"

namespace cellwarp::de {

// Upper tails, as natural logarithms that do not underflow.
double log_chi_squared_tail(double statistic, Index df);

/// The 97.5% quantile of Student's t.
double interval_multiplier(double df);

/// Simes's combination of two p-values, in logs. One that is NaN is left out.
double log_simes(double log_p, double log_q);

}  // namespace cellwarp::de
