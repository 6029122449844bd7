#pragma once

// The offsets of the neighbourhood test: one row, of the logarithm of each sample's size.

#include <span>

#include "cellwarp/neighborhoods.hpp"

namespace cellwarp::abundance {

/// The size of a sample that has none of the cells in question. It then has no influence.
constexpr double no_cells = 1e-6;

/// Each sample's sum over the rows of `counts`, times its TMM factor.
Matrix<double> tmm_log_sizes(const Context& context, const Matrix<float>& counts);

/// The same, from counts pooled over regions of the embedding. TMM leaves out zeros, so on counts
/// of one or two cells it takes a small sample for a larger one, and depth passes for an effect.
Matrix<double> pooled_log_sizes(const Context& context, const Matrix<float>& counts,
                                MatrixView<const double> points,
                                std::span<const Neighborhood> neighborhoods);

}  // namespace cellwarp::abundance
