#pragma once

#include <cstdint>
#include <span>

#include "cellwarp/array.hpp"
#include "core/random.hpp"

namespace cellwarp::abundance {

/// Draws from the distributions of the model.
class Variates {
 public:
  explicit Variates(Random random) : engine_{random} {}

  double normal();
  /// With mean 1.
  double gamma(double shape);
  double binomial(double trials, double probability);
  /// `weights` need not add up to 1.
  void multinomial(double trials, std::span<const double> weights, std::span<double> counts);

 private:
  struct Engine {
    using result_type = std::uint64_t;
    static constexpr result_type min() { return 0; }
    static constexpr result_type max() { return UINT64_MAX; }
    result_type operator()() { return random.bits(); }

    Random random;
  };

  Engine engine_;
};

}  // namespace cellwarp::abundance
