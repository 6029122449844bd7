#pragma once

#include <span>
#include <vector>

#include "de/random_effects.hpp"

// The variance parameters are the entries of the random terms' covariance matrices. Unlike their
// square roots, these keep an informative gradient at a variance of 0, and range over a convex set.

namespace cellwarp::de {

using Blocks = std::span<const CovarianceBlock>;

/// Sets `roots` to the blocks' lower Cholesky factors, laid out as the parameters. Returns whether
/// every block is positive semi-definite.
bool factorize_blocks(Blocks blocks, std::span<const double> parameters,
                      std::vector<double>& roots);

/// Whether a variance is 0 or a correlation is 1 or -1, by lme4's threshold.
bool is_singular(const CovarianceBlock& block, std::span<const double> roots);

/// Uncorrelated effects of a moderate size, in all blocks or in one.
std::vector<double> starting_variances(Blocks blocks);
std::vector<double> corner_variances(Blocks blocks, Index only_block);

/// The valid parameters that maximise gradient' d - d' hessian d / 2, where d is the step from
/// `parameters`. `traces` is the gradient of the log determinant, which tells each block's scale.
std::vector<double> constrained_newton(Blocks blocks, std::span<const double> parameters,
                                       std::span<const double> gradient,
                                       const Matrix<double>& hessian,
                                       std::span<const double> traces);

}  // namespace cellwarp::de
