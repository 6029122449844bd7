#include "de/distributions.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numbers>

#include "stats/tails.hpp"

namespace cellwarp::de {

double log_chi_squared_tail(double statistic, Index df) {
  if (df == 0 || statistic <= 0) {
    return 0;
  }
  const auto mean = static_cast<double>(df);
  return stats::log_pearson3_tail((statistic - mean) / std::sqrt(2 * mean), std::sqrt(8 / mean));
}

double interval_multiplier(double df) {
  using Policy = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  return quantile(boost::math::students_t_distribution<double, Policy>(df), 0.975);
}

double log_simes(double log_p, double log_q) {
  if (std::isnan(log_p) || std::isnan(log_q)) {
    return std::fmin(log_p, log_q);
  }
  return std::min(std::min(log_p, log_q) + std::numbers::ln2, std::max(log_p, log_q));
}

}  // namespace cellwarp::de
