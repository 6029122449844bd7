#pragma once

#include "backend/kd_search.hpp"
#include "cellwarp/matrix.hpp"
#include "core/parallel.hpp"

namespace cellwarp {

/// The host's copy of a `DeviceKdTree`.
struct KdTree {
  Array<KdPoint> points;
  Array<KdBox> boxes;
  int levels = 0;
};

/// Halves each node along its longest side. `points` has at most `kd_dimensions` columns.
KdTree build_kd_tree(Workers workers, MatrixView<const double> points);

}  // namespace cellwarp
