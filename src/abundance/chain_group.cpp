#include "abundance/chain_group.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "abundance/chain_group.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "abundance/lanes/posterior-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::abundance::HWY_NAMESPACE {
namespace {

constexpr Index chain_count = Real::count;
constexpr double divergent_energy_error = 1000;

/// Box-Muller, with the bits of each lane from its own chain's stream. Fills whole pairs.
void draw_normals(std::span<Move> moves, Reals& normals) {
  for (std::size_t i = 0; i < normals.size(); i += 2) {
    std::array<float, chain_count> radial;
    std::array<float, chain_count> angular;
    for (Index lane = 0; lane < chain_count; ++lane) {
      const std::uint64_t bits = moves[lane].random.bits();
      radial[lane] = static_cast<float>(static_cast<std::int64_t>(bits >> 24));
      angular[lane] = static_cast<float>(static_cast<std::int32_t>(bits & 0xffffffU));
    }
    const Real uniform = (Real::load(radial.data()) + 0.5F) * 0x1p-40F;
    const Real radius = sqrt(fmax(-2 * log(uniform), 0));
    const Real angle = Real::load(angular.data()) * (0x1p-23 * std::numbers::pi);
    normals[i] = radius * hn::Cos(Real::Tag(), angle.raw);
    normals[i + 1] = radius * hn::Sin(Real::Tag(), angle.raw);
  }
}

/// Replaces `current` by `proposed` in the lanes where `accepted` is 1.
void accept(Real accepted, const Reals& proposed, Reals& current) {
  for (std::size_t i = 0; i < current.size(); ++i) {
    current[i] = select(accepted > 0, proposed[i], current[i]);
  }
}

template <class T, class Values>
MatrixView<T> as_floats(Values& values) {
  return {reinterpret_cast<T*>(values.data()), std::ssize(values), chain_count};
}

class LaneGroup final : public ChainGroup {
 public:
  LaneGroup(const Model& model, const Approximation& approximation, const Quantities& quantities)
      : quantities_(quantities),
        size_(model.layout.size),
        posterior_(model, approximation),
        momentum_(round_up(size_, 2)) {
    for (Point* point : {&current_, &proposed_}) {
      point->position.resize(size_);
      point->gradient.resize(size_);
      point->quantities.resize(quantities.size());
    }
    clear(current_.position);
  }

  Index chains() const override { return chain_count; }
  MatrixView<float> positions() override { return as_floats<float>(current_.position); }
  void refresh() override { evaluate(current_); }
  MatrixView<const float> gradients() const override {
    return as_floats<const float>(current_.gradient);
  }
  double log_density(Index chain) const override { return current_.log_density[chain]; }
  MatrixView<const float> quantities() const override {
    return as_floats<const float>(current_.quantities);
  }

  void transition(Index steps, std::span<const float> metric, std::span<Move> moves) override {
    std::array<float, chain_count> per_chain;
    for (Index lane = 0; lane < chain_count; ++lane) {
      per_chain[lane] = static_cast<float>(moves[lane].step_size);
    }
    draw_normals(moves, momentum_);
    const Sum kinetic_before = kinetic_energy();
    integrate(steps, Real::load(per_chain.data()), metric.data());
    const Sum kinetic_after = kinetic_energy();

    for (Index lane = 0; lane < chain_count; ++lane) {
      const double error = kinetic_after[lane] - kinetic_before[lane] -
                           (proposed_.log_density[lane] - current_.log_density[lane]);
      Move& move = moves[lane];
      move.diverged = !std::isfinite(error) || error > divergent_energy_error;
      move.acceptance = move.diverged ? 0 : std::min(1.0, std::exp(-error));
      const bool accepted = move.random.uniform() < move.acceptance;
      per_chain[lane] = accepted ? 1 : 0;
      if (accepted) {
        current_.log_density[lane] = proposed_.log_density[lane];
      }
    }
    const Real accepted = Real::load(per_chain.data());
    accept(accepted, proposed_.position, current_.position);
    accept(accepted, proposed_.gradient, current_.gradient);
    accept(accepted, proposed_.quantities, current_.quantities);
  }

  std::vector<ChainState> states() override {
    Density unwanted(false);
    posterior_.evaluate(current_.position.data(), proposed_.gradient.data(), unwanted);
    std::vector<ChainState> states;
    for (Index lane = 0; lane < chain_count; ++lane) {
      states.push_back(posterior_.state(lane));
    }
    return states;
  }

 private:
  struct Point {
    Reals position;
    Reals gradient;
    Reals quantities;
    std::array<double, chain_count> log_density = {};
  };

  void evaluate(Point& point) {
    Density density(true);
    posterior_.evaluate(point.position.data(), point.gradient.data(), density);
    posterior_.derive(quantities_, point.quantities.data());
    for (Index lane = 0; lane < chain_count; ++lane) {
      point.log_density[lane] = density[lane];
    }
  }

  Sum kinetic_energy() const {
    Sum sum;
    constexpr Index run = 64;
    for (Index first = 0; first < size_; first += run) {
      sum.add(0.5F * dot(&momentum_[first], &momentum_[first], std::min(run, size_ - first)));
    }
    return sum;
  }

  void integrate(Index steps, Real step_size, const float* metric) {
    const Index size = size_;
    Real* momentum = momentum_.data();
    Real* position = proposed_.position.data();
    for (Index step = 0; step < steps; ++step) {
      const Point& from = step == 0 ? current_ : proposed_;
      const Real* start = from.position.data();
      const Real* gradient = from.gradient.data();
      const Real kick = step == 0 ? 0.5F * step_size : step_size;
      for (Index i = 0; i < size; ++i) {
        momentum[i] += kick * metric[i] * gradient[i];
        position[i] = start[i] + step_size * metric[i] * momentum[i];
      }
      if (step + 1 < steps) {
        Density unwanted(false);
        posterior_.evaluate(position, proposed_.gradient.data(), unwanted);
      }
    }
    evaluate(proposed_);
    for (Index i = 0; i < size; ++i) {
      momentum[i] += 0.5F * step_size * metric[i] * proposed_.gradient[i];
    }
  }

  const Quantities& quantities_;
  Index size_;
  Posterior posterior_;
  Point current_;
  Point proposed_;
  /// In units of the metric, so that it is standard normal.
  Reals momentum_;
};

std::unique_ptr<ChainGroup> make_group(const Model& model, const Approximation& approximation,
                                       const Quantities& quantities) {
  return std::make_unique<LaneGroup>(model, approximation, quantities);
}

}  // namespace
}  // namespace cellwarp::abundance::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::abundance {

HWY_EXPORT(make_group);

std::unique_ptr<ChainGroup> make_chain_group(const Model& model, const Approximation& approximation,
                                             const Quantities& quantities) {
  return HWY_DYNAMIC_DISPATCH(make_group)(model, approximation, quantities);
}

}  // namespace cellwarp::abundance
#endif
