#include "stats/cholesky.hpp"

#include <cmath>

namespace cellwarp::stats {

void Cholesky::factorize(MatrixView<const double> matrix, double tolerance) {
  if (size() != matrix.rows) {
    lower_ = Matrix<double>(matrix.rows, matrix.rows, 0);
  }
  rank_ = 0;
  for (Index i = 0; i < size(); ++i) {
    double pivot = matrix(i, i);
    for (Index j = 0; j < i; ++j) {
      double entry = matrix(i, j);
      for (Index k = 0; k < j; ++k) {
        entry -= lower_(i, k) * lower_(j, k);
      }
      lower_(i, j) = entry * lower_(j, j);
      pivot -= lower_(i, j) * lower_(i, j);
    }
    const bool is_kept = pivot > 0 && pivot > tolerance * matrix(i, i);
    lower_(i, i) = is_kept ? 1 / std::sqrt(pivot) : 0;
    rank_ += is_kept ? 1 : 0;
  }
}

double Cholesky::log_determinant() const {
  double sum = 0;
  for (Index i = 0; i < size(); ++i) {
    sum -= keeps(i) ? 2 * std::log(lower_(i, i)) : 0;
  }
  return sum;
}

void Cholesky::solve_lower(std::span<double> x) const {
  for (Index i = 0; i < size(); ++i) {
    double entry = x[i];
    for (Index j = 0; j < i; ++j) {
      entry -= lower_(i, j) * x[j];
    }
    x[i] = entry * lower_(i, i);
  }
}

void Cholesky::solve(std::span<double> x) const {
  solve_lower(x);
  for (Index i = size() - 1; i >= 0; --i) {
    x[i] *= lower_(i, i);
    for (Index j = 0; j < i; ++j) {
      x[j] -= lower_(i, j) * x[i];
    }
  }
}

Matrix<double> Cholesky::inverse() const {
  Matrix<double> result(size(), size(), 0);
  for (Index i = 0; i < size(); ++i) {
    result(i, i) = 1;
    solve(result.row(i));
  }
  return result;
}

}  // namespace cellwarp::stats
