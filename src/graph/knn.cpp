#include "cellwarp/knn.hpp"

#include <algorithm>

#include "backend/buffer.hpp"
#include "backend/neighbors.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "graph/kd_tree.hpp"
#include "graph/knn_duplicates.hpp"
#include "graph/knn_points.hpp"

namespace cellwarp {
namespace {

constexpr Index max_points = INT32_MAX - 1;

void check_options(Index points, Index dimensions, const KnnOptions& options) {
  if (points < 2 || points > max_points || dimensions < 1) {
    fail_input("a neighbour search needs 2 to {} points in at least one dimension, but got {} x {}",
               max_points, points, dimensions);
  }
  if (options.k < 1 || options.k >= points) {
    fail_input("k is {}, but {} points allow only 1 to {} neighbours each; choose k in that range",
               options.k, points, points - 1);
  }
  if (!(options.min_recall > 0 && options.min_recall <= 1)) {
    fail_input("the recall is {}; give a share above 0 and at most 1, such as 0.99",
               options.min_recall);
  }
}

/// Refuses a search whose result, codes and `copy_bytes` for each coordinate exceed the budget.
void check_memory(const Context& context, Index points, Index dimensions, Index k,
                  Index copy_bytes) {
  constexpr Index bytes_per_neighbor = sizeof(std::int32_t) + sizeof(double);
  constexpr Index code_bytes = 4;
  constexpr Index bookkeeping_bytes = 40;
  constexpr double mebibyte = 1 << 20;
  const Index per_point =
      k * bytes_per_neighbor + dimensions * (code_bytes + copy_bytes) + bookkeeping_bytes;
  const double needed = static_cast<double>(points) * static_cast<double>(per_point);
  const auto available = static_cast<double>(context.memory_available());
  if (needed > available) {
    fail_input(
        "{} neighbours for each of {} points in {} dimensions need {:.0f} MiB, but {:.0f} MiB of "
        "the memory budget are left; lower k or raise the budget",
        k, points, dimensions, std::ceil(needed / mebibyte), available / mebibyte);
  }
}

/// The graph's distances are squared.
NeighborGraph search(const Context& context, MatrixView<const double> points, Index k,
                     const SearchControl& control) {
  Backend& backend = context.backend();
  auto& primitives = backend.primitives<NeighborPrimitives>();
  NeighborGraph graph{Matrix<std::int32_t>(points.rows, k), Matrix<double>(points.rows, k)};
  const DeviceOutput<std::int32_t> indices(backend, graph.indices.view());
  const DeviceOutput<double> squares(backend, graph.distances.view());
  const NeighborLists lists{indices.matrix(), squares.matrix()};

  if (points.cols <= kd_dimensions) {
    const KdTree tree = build_kd_tree(context, points);
    const DeviceInput<KdPoint> tree_points(backend, tree.points);
    const DeviceInput<KdBox> boxes(backend, tree.boxes);
    primitives.search_tree({tree_points.span(), boxes.span(), tree.levels}, lists, control);
  } else {
    const DeviceInput<double> on_device(backend, points);
    graph.recall = primitives.search_all_pairs(on_device.matrix(), lists, control);
  }
  indices.fetch();
  squares.fetch();
  return graph;
}

/// Searches only the points that stand in for themselves.
NeighborGraph search_stand_ins(const Context& context, MatrixView<const double> points, Index k,
                               const std::vector<std::int32_t>& stand_ins,
                               const SearchControl& control) {
  std::vector<std::int32_t> kept;
  std::vector<std::int32_t> position(points.rows);
  for (std::int32_t i = 0; i < points.rows; ++i) {
    position[i] = static_cast<std::int32_t>(kept.size());
    if (stand_ins[i] == i) {
      kept.push_back(i);
    }
  }
  // While the result is spread over all points, it exists twice.
  check_memory(context, points.rows, points.cols, 2 * k, sizeof(double));
  Matrix<double> kept_points(std::ssize(kept), points.cols);
  for (Index i = 0; i < kept_points.rows(); ++i) {
    std::ranges::copy(points.row(kept[i]), kept_points.row(i).begin());
  }
  control.advance(points.rows - kept_points.rows());
  const NeighborGraph found = search(context, kept_points, k, control);

  NeighborGraph graph{Matrix<std::int32_t>(points.rows, k), Matrix<double>(points.rows, k),
                      found.recall};
  for (Index i = 0; i < points.rows; ++i) {
    const Index source = position[stand_ins[i]];
    std::ranges::transform(found.indices.row(source), graph.indices.row(i).begin(),
                           [&](std::int32_t neighbor) { return kept[neighbor]; });
    std::ranges::copy(found.distances.row(source), graph.distances.row(i).begin());
  }
  return graph;
}

template <class T>
NeighborGraph find_neighbors(const Context& context, MatrixView<const T> input,
                             const KnnOptions& options) {
  check_options(input.rows, input.cols, options);
  const bool needs_copy = !std::is_same_v<T, double> || options.metric == Metric::cosine;
  check_memory(context, input.rows, input.cols, options.k, needs_copy ? sizeof(double) : 0);

  Stage stage(context, "knn", input.rows);
  const SearchControl control{
      .min_recall = input.rows >= options.approximate_from ? options.min_recall : 1,
      .advance = [&](Index steps) { stage.advance(steps); }};
  const SearchPoints points(context, input, options);
  const std::vector<std::int32_t> stand_ins = find_stand_ins(context, points.view(), options.k);
  NeighborGraph graph =
      stand_ins.empty() ? search(context, points.view(), options.k, control)
                        : search_stand_ins(context, points.view(), options.k, stand_ins, control);
  points.restore_distances(context, graph.distances);
  if (graph.recall < 1) {
    context.notice(fmt::format(
        "the neighbours are approximate: a sample of points has {:.2f}% of its true neighbours",
        100 * graph.recall));
  }
  return graph;
}

}  // namespace

NeighborGraph nearest_neighbors(const Context& context, MatrixView<const double> points,
                                const KnnOptions& options) {
  return find_neighbors(context, points, options);
}

NeighborGraph nearest_neighbors(const Context& context, MatrixView<const float> points,
                                const KnnOptions& options) {
  return find_neighbors(context, points, options);
}

}  // namespace cellwarp
