#include "backend/cpu/neighbors/recall.hpp"

#include <cmath>
#include <numeric>

#include "backend/cpu/neighbors/distances.hpp"
#include "core/random.hpp"

namespace cellwarp::cpu {
namespace {

constexpr Index sample_size = 384;
/// Each task's queries share one pass over the points, in stretches that stay in the cache.
constexpr Index queries_per_task = 16;
constexpr Index stretch_size = 64;

/// Fills row i of `lists` with the neighbours of point `queries[i]`.
void compare_with_all(DeviceMatrix<const double> points, std::span<const std::int32_t> queries,
                      const NeighborLists& lists) {
  for (Index row = 0; row < std::ssize(queries); ++row) {
    lists.clear(row);
  }
  PointSet stretch;
  double squares[stretch_size];
  for (Index first = 0; first < points.rows(); first += stretch_size) {
    stretch.resize(std::min(stretch_size, points.rows() - first));
    std::iota(stretch.begin(), stretch.end(), first);
    for (Index row = 0; row < std::ssize(queries); ++row) {
      squares_from(points.row(queries[row]), points, stretch, squares);
      for (Index i = 0; i < std::ssize(stretch); ++i) {
        if (stretch[i] != queries[row]) {
          lists.offer(row, stretch[i], squares[i]);
        }
      }
    }
  }
}

}  // namespace

RecallSample::RecallSample(Workers workers, DeviceMatrix<const double> points, Index k)
    : sample_(sample_size), limits_(sample_size) {
  Random random(points.rows());
  for (std::int32_t& point : sample_) {
    point = static_cast<std::int32_t>(random.below(points.rows()));
  }
  parallel_ranges(workers, sample_size, queries_per_task, [&](Index begin, Index end, int) {
    const Index rows = end - begin;
    Array<std::int32_t> indices(rows * k);
    Array<double> squares(rows * k);
    const NeighborLists lists{DeviceMatrix<std::int32_t>(indices.data(), rows, k, k),
                              DeviceMatrix<double>(squares.data(), rows, k, k)};
    compare_with_all(points, std::span(sample_).subspan(begin, rows), lists);
    for (Index row = 0; row < rows; ++row) {
      limits_[begin + row] = lists.worst_square(row);
    }
  });
}

Recall RecallSample::measure(const NeighborLists& found) const {
  const auto k = static_cast<double>(found.k());
  double sum = 0;
  double sum_of_squares = 0;
  for (Index i = 0; i < sample_size; ++i) {
    const double* squares = found.squares.row(sample_[i]);
    const double* first_miss = std::upper_bound(squares, squares + found.k(), limits_[i]);
    const double share = static_cast<double>(first_miss - squares) / k;
    sum += share;
    sum_of_squares += share * share;
  }
  const double variance = std::max(0.0, sum_of_squares - sum * sum / sample_size) / sample_size;
  const double mean = sum * k / (sample_size * k + 1);
  return {mean, mean - 2 * std::sqrt(variance / sample_size)};
}

}  // namespace cellwarp::cpu
