#include "abundance/variates.hpp"

#include <algorithm>
#include <boost/random/binomial_distribution.hpp>
#include <boost/random/normal_distribution.hpp>
#include <cmath>
#include <numeric>

namespace cellwarp::abundance {

double Variates::normal() {
  return boost::random::normal_distribution<double>()(engine_);
}

/// Marsaglia and Tsang's method; Boost's takes a tangent, a logarithm and an exponential a try.
double Variates::gamma(double shape) {
  if (shape < 1) {
    const double raised = gamma(shape + 1) * (shape + 1) / shape;
    return raised * std::pow(engine_.random.uniform(), 1 / shape);
  }
  const double mode = shape - 1.0 / 3;
  const double spread = 1 / std::sqrt(9 * mode);
  while (true) {
    const double z = normal();
    const double root = 1 + spread * z;
    const double cube = root * root * root;
    const double u = engine_.random.uniform();
    if (root > 0 && (u < 1 - 0.0331 * z * z * z * z ||
                     std::log(u) < z * z / 2 + mode * (1 - cube + std::log(cube)))) {
      return mode * cube / shape;
    }
  }
}

double Variates::binomial(double trials, double probability) {
  using Binomial = boost::random::binomial_distribution<Index>;
  return static_cast<double>(Binomial(static_cast<Index>(trials), probability)(engine_));
}

void Variates::multinomial(double trials, std::span<const double> weights,
                           std::span<double> counts) {
  // Until it is drawn, a count's place holds the sum of the weights up to its own.
  std::partial_sum(weights.begin(), weights.end(), counts.begin());
  for (Index i = std::ssize(weights) - 1; i > 0; --i) {
    counts[i] = weights[i] > 0 ? binomial(trials, weights[i] / counts[i]) : 0;
    trials -= counts[i];
  }
  counts[0] = trials;
}

}  // namespace cellwarp::abundance
