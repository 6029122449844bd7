#pragma once

#include <algorithm>
#include <span>

#include "cellwarp/matrix.hpp"

// A fit's vectors have tens of entries, where a library's dispatch costs more than the work.

namespace cellwarp::de {

/// Over the length of `a`.
inline double dot(std::span<const double> a, std::span<const double> b) {
  // Several running sums, so that each addition need not wait for the last.
  constexpr std::size_t lanes = 4;
  double sums[lanes] = {};
  const std::size_t whole = a.size() / lanes * lanes;
  for (std::size_t i = 0; i < whole; i += lanes) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      sums[lane] += a[i + lane] * b[i + lane];
    }
  }
  double sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
  for (std::size_t i = 0; i < a.size() % lanes; ++i) {
    sum += a[whole + i] * b[whole + i];
  }
  return sum;
}

/// target += factor * source, over the length of `target`.
inline void add_scaled(std::span<double> target, double factor, std::span<const double> source) {
#pragma omp simd
  for (std::size_t i = 0; i < target.size(); ++i) {
    target[i] += factor * source[i];
  }
}

/// target = a * b and target += a * b, entry by entry over the length of `target`.
inline void set_products(std::span<double> target, std::span<const double> a,
                         std::span<const double> b) {
#pragma omp simd
  for (std::size_t i = 0; i < target.size(); ++i) {
    target[i] = a[i] * b[i];
  }
}

inline void add_products(std::span<double> target, std::span<const double> a,
                         std::span<const double> b) {
#pragma omp simd
  for (std::size_t i = 0; i < target.size(); ++i) {
    target[i] += a[i] * b[i];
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

/// Gives `matrix` a shape and undefined values. It keeps its memory if the shape is unchanged.
inline void reshape(Matrix<double>& matrix, Index rows, Index cols) {
  if (matrix.rows() != rows || matrix.cols() != cols) {
    matrix = Matrix<double>(rows, cols);
  }
}

/// The same, with zeros.
inline void reset(Matrix<double>& matrix, Index rows, Index cols) {
  reshape(matrix, rows, cols);
  std::ranges::fill(matrix.values(), 0.0);
}

/// target += factor * the rows of `matrix` combined by `weights`, which may leave out the last.
inline void add_rows(std::span<double> target, double factor, std::span<const double> weights,
                     const Matrix<double>& matrix) {
  for (Index row = 0; row < std::ssize(weights); ++row) {
    add_scaled(target, factor * weights[row], matrix.row(row));
  }
}

inline void copy_transposed(MatrixView<const double> source, MatrixView<double> target) {
  for (Index i = 0; i < target.rows; ++i) {
    for (Index j = 0; j < target.cols; ++j) {
      target(i, j) = source(j, i);
    }
  }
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
