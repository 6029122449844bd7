#pragma once

#include <vector>

#include "de/expansion.hpp"
#include "de/gene_model.hpp"
#include "stats/cholesky.hpp"

namespace cellwarp::de {

/// NEBULA's model: the mean of each level of one grouping is multiplied by a gamma variable with
/// mean 1. This solves it on one expansion after another, as WorkingModel does for normal effects.
///
/// The coefficients and effects are the joint mode. The variance maximises Laplace's approximation
/// with Stirling's correction, which is exact for Poisson counts.
class GammaEffects {
 public:
  /// Returns the gain in log-likelihood that a further step in the variance would bring.
  double solve(const ModelStructure& model, const Expansion& expansion, bool holds_variance);

  const std::vector<double>& coefficients() const { return coefficients_; }
  /// The logs of the gamma variables.
  const std::vector<double>& effects() const { return effects_; }
  double conditional_variance(Index effect) const { return variances_[effect]; }
  /// The variance is that of a log-normal effect with the same coefficient of variation.
  Estimates estimates() const;

 private:
  double step_mode();
  double step_variance(const std::vector<double>& skews);

  NormalEquations equations_;
  /// How the effects move with each coefficient, negated, and the Hessian without them.
  Matrix<double> loads_;
  Matrix<double> reduced_;
  stats::Cholesky schur_;
  std::vector<double> coefficients_;
  std::vector<double> effects_;
  /// The gamma variables themselves.
  std::vector<double> factors_;
  /// Of the effects, given the coefficients.
  std::vector<double> variances_;
  /// The gamma distribution's shape, and one over its variance.
  double shape_ = 4;
  /// Scoring steps can overshoot, so each change of direction halves them.
  double damping_ = 1;
  double last_step_ = 0;
};

}  // namespace cellwarp::de
