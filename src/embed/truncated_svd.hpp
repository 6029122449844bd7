#pragma once

#include "core/random.hpp"
#include "embed/chunked_matrix.hpp"

namespace cellwarp::embedding {

struct Components {
  /// The matrix times `loadings`.
  Matrix<float> scores;
  /// The leading right singular vectors, each with its largest entry positive.
  Matrix<float> loadings;
  /// The squared singular values, and their sum over all components that the matrix has.
  std::vector<double> squares;
  double total_square = 0;
};

/// The memory that `truncated_svd` takes beside the matrix, its result included.
Index svd_bytes(Index rows, Index cols, Index count);

/// With `centre`, the decomposition is of the matrix less its column means, which is never formed.
Components truncated_svd(const Context& context, const ChunkedMatrix& matrix, Index count,
                         bool centre, Random random);

}  // namespace cellwarp::embedding
