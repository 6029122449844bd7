#pragma once

#include <vector>

#include "cellwarp/matrix.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {

inline std::vector<double> column_means(const Matrix<double>& values) {
  // Summing differences from the first row keeps the mean of a constant column exact.
  std::vector<double> means(values.cols());
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index column = 0; column < values.cols(); ++column) {
      means[column] += values(row, column) - values(0, column);
    }
  }
  scale(means, 1 / static_cast<double>(values.rows()));
  add_scaled(means, 1, values.row(0));
  return means;
}

/// The sums of squares of the columns about `means`.
inline std::vector<double> column_squares(const Matrix<double>& values,
                                          const std::vector<double>& means) {
  std::vector<double> squares(values.cols());
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index column = 0; column < values.cols(); ++column) {
      const double deviation = values(row, column) - means[column];
      squares[column] += deviation * deviation;
    }
  }
  return squares;
}

}  // namespace cellwarp::de
