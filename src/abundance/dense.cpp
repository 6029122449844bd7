#include "abundance/dense.hpp"

#include <Eigen/Cholesky>
#include <algorithm>

namespace cellwarp::abundance {

Matrix<double> to_matrix(const Dense& values) {
  Matrix<double> matrix(values.rows(), values.cols());
  std::copy_n(values.data(), values.size(), matrix.data());
  return matrix;
}

Dense lower_cholesky(const Dense& matrix) {
  return matrix.llt().matrixL();
}

Dense inverse_of_positive(const Dense& matrix) {
  return matrix.llt().solve(Dense::Identity(matrix.rows(), matrix.cols()));
}

bool OrthonormalRows::extend(Vector vector, double magnitude) {
  // A second pass removes what rounding left of the first.
  for (int pass = 0; pass < 2; ++pass) {
    const Vector along = rows_ * vector;
    vector -= rows_.transpose() * along;
  }
  if (vector.norm() <= 1e-6 * magnitude) {
    return false;
  }
  rows_.conservativeResize(count() + 1, Eigen::NoChange);
  rows_.row(count() - 1) = vector.normalized();
  return true;
}

}  // namespace cellwarp::abundance
