#pragma once

#include <span>

#include "cellwarp/matrix.hpp"

namespace cellwarp::stats {

/// The Cholesky factor of a small positive semi-definite matrix, without pivoting. As in R's model
/// fits, a column that depends on earlier ones is left out, and solutions are 0 there.
class Cholesky {
 public:
  Cholesky() = default;
  explicit Cholesky(MatrixView<const double> matrix, double tolerance = 1e-12) {
    factorize(matrix, tolerance);
  }

  /// Reads the lower triangle. A column is left out when the earlier ones explain all but
  /// `tolerance` of its diagonal entry. Allocates only when the size changes.
  void factorize(MatrixView<const double> matrix, double tolerance = 1e-12);

  Index size() const { return lower_.rows(); }
  Index rank() const { return rank_; }
  bool keeps(Index column) const { return lower_(column, column) > 0; }
  /// Of the columns that are kept.
  double log_determinant() const;

  /// Multiplies by the inverse of the lower factor.
  void solve_lower(std::span<double> x) const;
  void solve(std::span<double> x) const;
  Matrix<double> inverse() const;

 private:
  /// The diagonal holds reciprocals, and 0 for a column that is left out.
  Matrix<double> lower_;
  Index rank_ = 0;
};

}  // namespace cellwarp::stats
