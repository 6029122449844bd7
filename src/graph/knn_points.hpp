#pragma once

#include "cellwarp/knn.hpp"

namespace cellwarp {

/// The caller's points as a search takes them: in float64, finite, of a size whose squares neither
/// overflow nor vanish, and such that Euclidean distance orders them as the chosen metric does.
class SearchPoints {
 public:
  /// Throws InputError for unusable points. T is float or double. Keeps a view of `points`, unless
  /// they have to be changed.
  template <class T>
  SearchPoints(const Context& context, MatrixView<const T> points, const KnnOptions& options);

  MatrixView<const double> view() const { return copy_.empty() ? borrowed_ : copy_.view(); }

  /// Turns squared distances between these points into the metric's, in the caller's units.
  void restore_distances(const Context& context, Matrix<double>& squares) const;

 private:
  Metric metric_;
  /// The points are the caller's divided by 2^exponent.
  int exponent_ = 0;
  MatrixView<const double> borrowed_;
  Matrix<double> copy_;
};

}  // namespace cellwarp
