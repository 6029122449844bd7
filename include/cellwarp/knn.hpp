#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp {

enum class Metric {
  euclidean,
  /// One minus the cosine of the angle between two points.
  cosine,
};

struct KnnOptions {
  /// At least 1, and less than the number of points.
  Index k = 30;
  Metric metric = Metric::euclidean;
  /// Below 1, a CPU may stop once a sample of points has this share of its true neighbours. The
  /// search stays exact where that is quick: on a GPU, in up to three dimensions, and for fewer
  /// than `approximate_from` points.
  double min_recall = 1;
  Index approximate_from = 200'000;
  /// Optional names of the points, for error messages.
  std::span<const std::string> names;
};

/// Row i lists the k neighbours of point i, nearest first and never i itself. Among equal
/// distances the lower index comes first.
struct NeighborGraph {
  Matrix<std::int32_t> indices;
  /// Empty if the graph was read without distances.
  Matrix<double> distances;
  /// 1 for an exact search; otherwise the share of true neighbours found for a sample of points.
  double recall = 1;

  Index points() const { return indices.rows(); }
  Index k() const { return indices.cols(); }
};

/// The nearest neighbours of each row of `points` among the other rows, as a comparison of all
/// pairs in float64 would find them. Timed as stage "knn". Equal bits for any thread count.
///
/// Throws InputError for a k out of range, a coordinate that is not finite, and, with the cosine
/// metric, a point at the origin.
NeighborGraph nearest_neighbors(const Context& context, MatrixView<const double> points,
                                const KnnOptions& options = {});
NeighborGraph nearest_neighbors(const Context& context, MatrixView<const float> points,
                                const KnnOptions& options = {});

}  // namespace cellwarp
