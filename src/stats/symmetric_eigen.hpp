#pragma once

#include <vector>

#include "cellwarp/matrix.hpp"

namespace cellwarp {

struct EigenPairs {
  /// Largest first.
  std::vector<double> values;
  /// Column j is the unit eigenvector of `values[j]`.
  Matrix<double> vectors;
};

/// All eigenpairs of a small symmetric matrix, of which only the upper triangle is read.
EigenPairs symmetric_eigen(MatrixView<const double> matrix);

/// The eigenvalues alone, largest first, in float32. Only the upper triangle is read.
std::vector<float> symmetric_eigenvalues(Matrix<float> matrix);

}  // namespace cellwarp
