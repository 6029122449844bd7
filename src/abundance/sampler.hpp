#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "abundance/chain_group.hpp"

namespace cellwarp::abundance {

/// How carefully to sample. A fit that fails is tried again with more care.
struct Care {
  double target_acceptance;
  /// Multiplies the length of the warm-up and of each trajectory.
  double patience;
};

/// Hamiltonian Monte Carlo on all chains at once. Lanes need equal work, so in each iteration all
/// chains take the same random number of steps, and they pool what they learn in the warm-up.
class Sampler {
 public:
  /// The arguments must outlive it.
  Sampler(const Context& context, const Model& model, const Quantities& quantities, Index chains,
          std::uint64_t seed);

  /// Starts afresh, and tunes the coordinates, metric, step size and trajectory length.
  void warm_up(const Care& care);
  /// Keeps this many more draws of each chain.
  void draw(Index iterations);
  /// One more iteration, which is not kept among the draws.
  std::vector<ChainState> next_states();

  /// Fills `values` with the kept draws of a quantity, one chain after another.
  void gather(Index quantity, std::span<float> values) const;
  /// Without the diagnostics of the draws.
  SamplerReport report() const;

 private:
  /// What a chain has seen, in a window of the warm-up or since.
  struct Tally {
    double log_step_size = 0;
    double log_step_size_sum = 0;
    double acceptance_sum = 0;
    Index divergences = 0;
  };
  /// Sums over a group's chains and iterations, for each coordinate.
  struct Moments {
    std::vector<double> sum;
    std::vector<double> squares;
    std::vector<double> gradient_squares;
  };
  struct Group {
    std::unique_ptr<ChainGroup> chains;
    std::vector<Tally> tallies;
    Moments moments;
    /// For each call of `draw`: quantities x (iterations x chains).
    std::vector<Matrix<float>> draws;
  };
  using Observer = std::function<void(Group& group, Index iteration, std::span<const Move> moves)>;

  void start_chains();
  void run(Index iterations, const Observer& observe);
  Index wanted_steps(Index iteration) const;
  void adapt(Index iterations, const Care& care);
  void add_moments(Group& group) const;
  void update_metric(Index iterations, const Care& care);
  void rescue_stragglers();
  void recentre();
  std::vector<ChainState> states();

  const Context& context_;
  const Model& model_;
  Index quantities_;
  Random random_;
  Approximation approximation_;
  std::vector<Group> groups_;

  std::vector<float> metric_;
  double step_size_ = 0;
  /// The mean length of a trajectory, in units of the metric.
  double duration_ = 0;
  Index step_limit_ = 0;
  Index iterations_done_ = 0;
  SamplerReport report_;
};

}  // namespace cellwarp::abundance
