#include "stats/tails.hpp"

#include <boost/math/special_functions/erf.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <boost/math/tools/fraction.hpp>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "stats/beta_distribution.hpp"

namespace cellwarp::stats {
namespace {

namespace policies = boost::math::policies;
using Policy = policies::policy<policies::promote_double<false>,
                                policies::overflow_error<policies::ignore_error>>;

/// Legendre's continued fraction for the upper incomplete gamma function, after its first term.
struct GammaFraction {
  using result_type = std::pair<double, double>;

  double shape;
  double x;
  double term = 0;

  result_type operator()() {
    ++term;
    return {term * (shape - term), x - shape + 1 + 2 * term};
  }
};

/// The logarithm of the regularised upper incomplete gamma function.
double log_gamma_tail(double shape, double x) {
  const double tail = boost::math::gamma_q(shape, x, Policy());
  if (tail > 1e-290) {
    return std::log(tail);
  }
  GammaFraction fraction{shape, x};
  const double rest =
      boost::math::tools::continued_fraction_a(fraction, std::numeric_limits<double>::epsilon());
  return shape * std::log(x) - x - boost::math::lgamma(shape, Policy()) -
         std::log(x - shape + 1 + rest);
}

}  // namespace

double log_normal_tail(double z) {
  // erfc underflows a little beyond this.
  if (z > 36) {
    return log_gamma_tail(0.5, z * z / 2) - std::numbers::ln2;
  }
  return std::log(std::erfc(z / std::numbers::sqrt2) / 2);
}

double normal_upper_quantile(double p) {
  return std::numbers::sqrt2 * boost::math::erfc_inv(2 * p, Policy());
}

double log_pearson3_tail(double z, double skewness) {
  // A smaller skewness would only add rounding: the tail is then the normal one.
  const double root_shape = 2 / std::fmax(skewness, 1e-4);
  const double x = root_shape * (root_shape + z);
  return x > 0 ? log_gamma_tail(root_shape * root_shape, x) : 0;
}

double log_f_tail(double statistic, double numerator_df, double denominator_df) {
  if (statistic <= 0) {
    return 0;
  }
  const double odds = statistic * numerator_df / denominator_df;
  const double log_rest = -std::log1p(odds);
  const BetaDistribution beta(denominator_df / 2, numerator_df / 2);
  return beta.log_tails(log_rest, std::log(odds) + log_rest).lower;
}

}  // namespace cellwarp::stats
