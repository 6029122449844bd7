#pragma once

#include <cstdint>

#include "backend/device_view.hpp"

namespace cellwarp {

constexpr int kd_dimensions = 3;

/// Coordinates that the data lack are 0.
struct KdPoint {
  double at[kd_dimensions];
  std::int32_t index;
};

struct KdBox {
  double low[kd_dimensions];
  double high[kd_dimensions];
};

/// Where part `part` begins when `points` are cut into 2^level equal parts.
CELLWARP_HOST_DEVICE Index kd_boundary(Index points, int level, Index part) {
  return points * part >> level;
}

/// A complete binary tree over `points`. The root is node 1, and node v has the children 2v and
/// 2v + 1. The 2^levels leaves hold equal shares of the points, in order.
struct DeviceKdTree {
  DeviceSpan<const KdPoint> points;
  /// The bounding box of each node.
  DeviceSpan<const KdBox> boxes;
  int levels = 0;
};

CELLWARP_HOST_DEVICE double kd_square(const KdPoint& a, const KdPoint& b) {
  double square = 0;
  for (int axis = 0; axis < kd_dimensions; ++axis) {
    square += (a.at[axis] - b.at[axis]) * (a.at[axis] - b.at[axis]);
  }
  return square;
}

/// The search for one point's neighbours: its own leaf, then the sibling of each ancestor.
///
/// Every other point within `collector.worst_square()`, and some beyond, are passed to
/// `collector.offer(index, square)`, which may lower that limit.
template <class Collector>
class KdSearch {
 public:
  CELLWARP_HOST_DEVICE KdSearch(const DeviceKdTree& tree, Index position, Collector& collector)
      : tree_(tree), position_(position), query_(tree.points[position]), collector_(collector) {}

  CELLWARP_HOST_DEVICE void run() {
    const Index leaf = (((position_ + 1) << tree_.levels) - 1) / tree_.points.size();
    scan_leaf(leaf);
    for (auto node = static_cast<int>(first_leaf() + leaf); node > 1; node /= 2) {
      search_subtree(node ^ 1);
    }
  }

 private:
  CELLWARP_HOST_DEVICE int first_leaf() const { return 1 << tree_.levels; }

  CELLWARP_HOST_DEVICE void scan_leaf(Index leaf) {
    const Index end = kd_boundary(tree_.points.size(), tree_.levels, leaf + 1);
    for (Index i = kd_boundary(tree_.points.size(), tree_.levels, leaf); i < end; ++i) {
      if (i != position_) {
        collector_.offer(tree_.points[i].index, kd_square(tree_.points[i], query_));
      }
    }
  }

  /// Slightly less than the squared distance to a node's box, so that rounding drops no tie.
  CELLWARP_HOST_DEVICE double square_to(int node) const {
    const KdBox& box = tree_.boxes[node];
    double square = 0;
    for (int axis = 0; axis < kd_dimensions; ++axis) {
      const double at = query_.at[axis];
      const double raised = at > box.low[axis] ? at : box.low[axis];
      const double gap = at - (raised < box.high[axis] ? raised : box.high[axis]);
      square += gap * gap;
    }
    return square * (1 - 1e-12);
  }

  /// Depth first, nearer child first.
  CELLWARP_HOST_DEVICE void search_subtree(int root) {
    constexpr int max_levels = 32;
    int waiting[max_levels];
    int count = 0;
    waiting[count++] = root;
    while (count > 0) {
      const int node = waiting[--count];
      if (square_to(node) > collector_.worst_square()) {
        continue;
      }
      if (node >= first_leaf()) {
        scan_leaf(node - first_leaf());
        continue;
      }
      const int nearer = 2 * node + (square_to(2 * node + 1) < square_to(2 * node) ? 1 : 0);
      waiting[count++] = nearer ^ 1;
      waiting[count++] = nearer;
    }
  }

  DeviceKdTree tree_;
  Index position_;
  KdPoint query_;
  Collector& collector_;
};

}  // namespace cellwarp
