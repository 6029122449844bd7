#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "cellwarp/matrix.hpp"

namespace cellwarp::stats {

double dot(std::span<const double> a, std::span<const double> b);

/// Subtracts the mean.
void centre(std::span<double> values);

/// A copy in another precision.
template <class Real>
Matrix<Real> converted(MatrixView<const double> values) {
  Matrix<Real> copy(values.rows, values.cols);
  for (Index i = 0; i < values.rows; ++i) {
    std::copy_n(&values(i, 0), values.cols, &copy(i, 0));
  }
  return copy;
}

/// Orthonormal vectors over the donors that span the intercept and some covariates.
class Basis {
 public:
  explicit Basis(Index donors);

  Index donors() const { return donors_; }
  Index rank() const { return std::ssize(rows_) / donors_; }
  MatrixView<const double> rows() const { return {rows_.data(), rank(), donors_}; }

  /// Adds a covariate. Returns false, and adds nothing, if it lies in the span.
  bool extend(std::span<const double> covariate);

  /// Leaves the part of `values` that is orthogonal to the span. Returns its squared length, or 0
  /// if no more than rounding error is left.
  double project_out(std::span<double> values) const;

 private:
  Index donors_;
  std::vector<double> rows_;
};

}  // namespace cellwarp::stats
