#pragma once

#include <memory>
#include <span>
#include <vector>

#include "abundance/approximation.hpp"
#include "abundance/quantities.hpp"
#include "core/random.hpp"

namespace cellwarp::abundance {

/// One chain's part in one iteration of Hamiltonian Monte Carlo.
struct Move {
  Random random;
  double step_size = 0;
  /// Set by the transition.
  double acceptance = 0;
  bool diverged = false;
};

/// Chains that move together, one in each SIMD lane. Matrices have a column for each chain.
class ChainGroup {
 public:
  virtual ~ChainGroup() = default;

  virtual Index chains() const = 0;
  virtual MatrixView<float> positions() = 0;
  /// Must follow a change of the positions or of the approximation.
  virtual void refresh() = 0;
  virtual MatrixView<const float> gradients() const = 0;
  virtual double log_density(Index chain) const = 0;

  /// Proposes the end of a leapfrog trajectory, and accepts or rejects it. `metric` holds a
  /// length for each coordinate, and `moves` an entry for each chain.
  virtual void transition(Index steps, std::span<const float> metric, std::span<Move> moves) = 0;

  /// A row for each quantity, at the current positions.
  virtual MatrixView<const float> quantities() const = 0;
  virtual std::vector<ChainState> states() = 0;
};

/// For the best instruction set of this CPU; it has 4 or 8 chains. The arguments must outlive it.
std::unique_ptr<ChainGroup> make_chain_group(const Model& model, const Approximation& approximation,
                                             const Quantities& quantities);

}  // namespace cellwarp::abundance
