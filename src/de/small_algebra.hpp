#pragma once

#include <algorithm>
#include <span>

#include "cellwarp/matrix.hpp"

// A fit's vectors have a handful of entries, where a library's dispatch costs more than the work.

namespace cellwarp::de {

inline double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    sum += a[i] * b[i];
  }
  return sum;
}

/// target += factor * source, over the length of `target`.
inline void add_scaled(std::span<double> target, double factor, std::span<const double> source) {
  double* __restrict to = target.data();
  const double* __restrict from = source.data();
  for (std::size_t i = 0; i < target.size(); ++i) {
    to[i] += factor * from[i];
  }
}

inline void scale(std::span<double> values, double factor) {
  for (double& value : values) {
    value *= factor;
  }
}

/// a' M b.
inline double bilinear(std::span<const double> a, MatrixView<const double> matrix,
                       std::span<const double> b) {
  double sum = 0;
  for (Index i = 0; i < matrix.rows; ++i) {
    sum += a[i] * dot(matrix.row(i), b);
  }
  return sum;
}

/// Makes `matrix` all zeros in the given shape, reusing its memory if the shape is unchanged.
inline void reset(Matrix<double>& matrix, Index rows, Index cols) {
  if (matrix.rows() != rows || matrix.cols() != cols) {
    matrix = Matrix<double>(rows, cols);
  }
  std::ranges::fill(matrix.values(), 0.0);
}

/// a b'.
inline Matrix<double> times_transposed(MatrixView<const double> a, MatrixView<const double> b) {
  Matrix<double> product(a.rows, b.rows);
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j < b.rows; ++j) {
      product(i, j) = dot(a.row(i), b.row(j));
    }
  }
  return product;
}

/// a m a', for a symmetric m.
inline Matrix<double> congruence(MatrixView<const double> a, MatrixView<const double> m) {
  return times_transposed(times_transposed(a, m), a);
}

}  // namespace cellwarp::de
