#pragma once

#include <span>
#include <vector>

#include "abundance/model.hpp"

namespace cellwarp::abundance {

/// A Gaussian stand-in for the likelihood, by which the sampler whitens its coordinates. It sets
/// the sampler's speed only: the posterior is exact for any values.
struct Approximation {
  /// A count of a leaf has the information 1 / (inverse_count + 1 / phi) about its log mean.
  std::vector<float> inverse_counts;

  /// Leaves x columns.
  Matrix<float> slope_targets;
  /// Leaves x columns: a slope's precision given the earlier slopes, per unit of information.
  Matrix<float> slope_precisions;
  /// Leaves x (columns x columns): how a later slope's target follows an earlier slope's error.
  Matrix<float> slope_carries;

  /// Leaves x donors, and samples.
  Matrix<float> donor_targets;
  std::vector<float> within_targets;

  /// For each leaf's log phi: a precision, and that times the target.
  std::vector<float> dispersion_precisions;
  std::vector<float> dispersion_pulls;
};

/// From regressions of the log shares.
Approximation pilot_approximation(const Model& model);

/// Has the likelihood's mean gradient and information at the mean of some draws.
Approximation approximation_around(const Model& model, std::span<const ChainState> states);

}  // namespace cellwarp::abundance
