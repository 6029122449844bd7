#pragma once

#include <algorithm>

#include "cellwarp/matrix.hpp"

namespace cellwarp::walking {

Matrix<double> invert(const Matrix<double>& matrix);

template <class To, class From>
Matrix<To> converted(const Matrix<From>& matrix) {
  Matrix<To> result(matrix.rows(), matrix.cols());
  std::copy_n(matrix.data(), matrix.size(), result.data());
  return result;
}

}  // namespace cellwarp::walking
