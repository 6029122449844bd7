#include "walk/latent_distances.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/parallel.hpp"

namespace cellwarp::walking {

LatentDistances::LatentDistances(const Context& context, const Matrix<double>& latent,
                                 const std::vector<bool>& is_placed)
    : by_dimension_(latent.cols(), latent.rows()) {
  for (Index cell = 0; cell < latent.rows(); ++cell) {
    for (Index dimension = 0; dimension < latent.cols(); ++dimension) {
      by_dimension_(dimension, cell) = static_cast<float>(latent(cell, dimension));
    }
  }
  std::vector<float> furthest(cells());
  parallel_for(context, cells(), [&](Index cell, int) {
    const std::vector<float> squares = squares_from(cell, is_placed[cell] ? cell : 0);
    float largest = std::numeric_limits<float>::min();
    for (Index other = 0; other < std::ssize(squares); ++other) {
      largest = is_placed[other] ? std::max(largest, squares[other]) : largest;
    }
    furthest[cell] = largest;
  });
  largest_ = std::sqrt(std::ranges::max(furthest));
}

std::vector<float> LatentDistances::from(Index cell, Index others) const {
  std::vector<float> distances = squares_from(cell, others);
  for (float& distance : distances) {
    distance = std::sqrt(distance) / largest_;
  }
  return distances;
}

std::vector<float> LatentDistances::squares_from(Index cell, Index others) const {
  std::vector<float> squares(others);
  for (Index dimension = 0; dimension < by_dimension_.rows(); ++dimension) {
    const auto coordinates = by_dimension_.row(dimension);
    const float own = coordinates[cell];
    for (Index other = 0; other < others; ++other) {
      squares[other] += (coordinates[other] - own) * (coordinates[other] - own);
    }
  }
  return squares;
}

}  // namespace cellwarp::walking
