#pragma once

#include <vector>

#include "cellwarp/matrix.hpp"

namespace cellwarp::stats {

/// The unit eigenvector of the largest eigenvalue of a positive semi-definite matrix, signed so
/// that its entries add up to 0 or more. Only the lower triangle is read.
std::vector<double> leading_eigenvector(const Matrix<double>& matrix);

}  // namespace cellwarp::stats
