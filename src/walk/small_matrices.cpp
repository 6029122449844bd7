#include "walk/small_matrices.hpp"

#include <Eigen/LU>

namespace cellwarp::walking {

// Eigen reads the row-major values as the transpose, and so writes the transposed inverse.
Matrix<double> invert(const Matrix<double>& matrix) {
  const Index size = matrix.rows();
  const Eigen::PartialPivLU<Eigen::MatrixXd> factors(
      Eigen::MatrixXd::Map(matrix.data(), size, size));
  Matrix<double> inverse(size, size);
  Eigen::MatrixXd::Map(inverse.data(), size, size) = factors.inverse();
  return inverse;
}

}  // namespace cellwarp::walking
