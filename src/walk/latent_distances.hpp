#pragma once

#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp::walking {

/// Euclidean distances between cells in a latent space, as shares of the largest between two cells
/// that are `is_placed`.
class LatentDistances {
 public:
  LatentDistances(const Context& context, const Matrix<double>& latent,
                  const std::vector<bool>& is_placed);

  Index cells() const { return by_dimension_.cols(); }
  /// From one cell to each of the first `others`.
  std::vector<float> from(Index cell, Index others) const;

 private:
  std::vector<float> squares_from(Index cell, Index others) const;

  Matrix<float> by_dimension_;
  float largest_ = 1;
};

}  // namespace cellwarp::walking
