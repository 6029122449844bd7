#pragma once

// Small dense algebra on the host. It includes Eigen, so few files should include it.

#include <Eigen/Core>
#include <span>
#include <vector>

#include "cellwarp/matrix.hpp"

namespace cellwarp::abundance {

using Dense = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;

inline Eigen::Map<const Dense> mapped(const Matrix<double>& matrix) {
  return {matrix.data(), matrix.rows(), matrix.cols()};
}

inline Eigen::Map<const Vector> mapped(std::span<const double> values) {
  return {values.data(), std::ssize(values)};
}

inline std::vector<double> to_vector(const Vector& values) {
  return {values.begin(), values.end()};
}

Matrix<double> to_matrix(const Dense& values);

/// Both take a symmetric positive definite matrix.
Dense lower_cholesky(const Dense& matrix);
Dense inverse_of_positive(const Dense& matrix);

/// A basis that grows by Gram-Schmidt, and so keeps the order of the vectors that it is offered.
class OrthonormalRows {
 public:
  explicit OrthonormalRows(Index length) : rows_(0, length) {}

  /// Adds what is new in `vector`, unless that is negligible beside `magnitude`.
  bool extend(Vector vector, double magnitude);

  Index count() const { return rows_.rows(); }
  const Dense& rows() const { return rows_; }

 private:
  Dense rows_;
};

}  // namespace cellwarp::abundance
