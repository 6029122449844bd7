#include "graph/kd_tree.hpp"

#include <algorithm>
#include <span>

namespace cellwarp {
namespace {

constexpr Index max_leaf_size = 24;
constexpr Index points_per_task = 8192;

KdBox bounding_box(std::span<const KdPoint> points) {
  KdBox box;
  std::ranges::copy(points.front().at, box.low);
  std::ranges::copy(points.front().at, box.high);
  for (const KdPoint& point : points) {
    for (int axis = 0; axis < kd_dimensions; ++axis) {
      box.low[axis] = std::min(box.low[axis], point.at[axis]);
      box.high[axis] = std::max(box.high[axis], point.at[axis]);
    }
  }
  return box;
}

int longest_axis(const KdBox& box) {
  int longest = 0;
  for (int axis = 1; axis < kd_dimensions; ++axis) {
    if (box.high[axis] - box.low[axis] > box.high[longest] - box.low[longest]) {
      longest = axis;
    }
  }
  return longest;
}

void build_node(KdTree& tree, int level, Index part) {
  const auto boundary = [&](int at_level, Index at_part) {
    return tree.points.begin() + kd_boundary(std::ssize(tree.points), at_level, at_part);
  };
  const std::span<KdPoint> points(boundary(level, part), boundary(level, part + 1));
  const KdBox box = bounding_box(points);
  tree.boxes[(Index{1} << level) + part] = box;
  if (level < tree.levels) {
    const int axis = longest_axis(box);
    std::nth_element(
        boundary(level, part), boundary(level + 1, 2 * part + 1), boundary(level, part + 1),
        [axis](const KdPoint& a, const KdPoint& b) { return a.at[axis] < b.at[axis]; });
  }
}

}  // namespace

KdTree build_kd_tree(Workers workers, MatrixView<const double> points) {
  KdTree tree;
  tree.points.resize(points.rows);
  parallel_ranges(workers, points.rows, points_per_task, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      tree.points[i] = {.at = {}, .index = static_cast<std::int32_t>(i)};
      std::ranges::copy(points.row(i), tree.points[i].at);
    }
  });

  while (points.rows > max_leaf_size << tree.levels) {
    ++tree.levels;
  }
  tree.boxes.assign(Index{2} << tree.levels, KdBox{});
  for (int level = 0; level <= tree.levels; ++level) {
    const Index nodes_per_task = ceil_div(points_per_task, points.rows >> level);
    parallel_ranges(workers, Index{1} << level, nodes_per_task, [&](Index begin, Index end, int) {
      for (Index part = begin; part < end; ++part) {
        build_node(tree, level, part);
      }
    });
  }
  return tree;
}

}  // namespace cellwarp
