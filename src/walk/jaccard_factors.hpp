#pragma once

#include <span>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp::walking {

/// A sum of outer products: entry (i, j) is the sum over t of left(i, t) * right(j, t).
struct Factors {
  Matrix<float> left;
  Matrix<float> right;

  double at(Index i, Index j) const;
};

/// Jaccard similarity as a linear function of the number a of shared peaks:
///
///     similarity(i, j) = slope(i, j) * a(i, j) + offset(i, j)
///
/// This is its tangent at the overlap that the two cells would have by chance. Slope and offset are
/// smooth in the cells' depths, so they have low rank. The offset also cancels the error of the
/// slope's rank at the chance overlap, which leaves only that on the small remainder.
struct JaccardFactors {
  Factors slope;
  Factors offset;
};

/// `depths` holds each cell's open peaks, and `mean_overlaps` how many it shares with another.
JaccardFactors factor_jaccard(const Context& context, std::span<const std::int32_t> depths,
                              std::span<const double> mean_overlaps);

}  // namespace cellwarp::walking
