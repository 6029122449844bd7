#pragma once

#include <cstdint>

#include "cellwarp/matrix.hpp"
#include "core/random.hpp"

namespace cellwarp {

/// Independent standard normal values.
template <class T>
Matrix<T> random_normal_matrix(Index rows, Index cols, Random random) {
  Matrix<T> matrix(rows, cols);
  for (T& value : matrix.values()) {
    value = static_cast<T>(random.normal());
  }
  return matrix;
}

/// Counts from 1 to `max_count`, each position filled with probability `density`.
inline SparseMatrix random_sparse_counts(Index rows, Index cols, double density,
                                         std::uint32_t max_count, Random random) {
  SparseMatrix matrix = {.cols = cols};
  for (Index row = 0; row < rows; ++row) {
    for (std::int32_t col = 0; col < cols; ++col) {
      if (random.uniform() < density) {
        matrix.push(col, static_cast<float>(1 + random.below(max_count)));
      }
    }
    matrix.end_row();
  }
  return matrix;
}

}  // namespace cellwarp
