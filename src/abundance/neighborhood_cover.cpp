#include "abundance/neighborhood_cover.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.hpp"
#include "core/random.hpp"

namespace cellwarp::abundance {
namespace {

/// Finds the cell at the centre of a cell's neighbours.
class CentreFinder {
 public:
  CentreFinder(MatrixView<const double> points, const NeighborGraph& graph)
      : points_(points),
        graph_(graph),
        median_(points.cols),
        coordinates_(graph.k()),
        last_search_(points.rows, -1) {}

  /// Searches the neighbours and their neighbours, and then downhill from the best so far.
  std::int32_t centre_of(std::int32_t cell) {
    set_median(cell);
    search_ = cell;
    best_distance_ = HUGE_VAL;
    consider(cell);
    consider_neighbors(cell);
    for (const std::int32_t neighbor : graph_.indices.row(cell)) {
      consider_neighbors(neighbor);
    }
    for (std::int32_t expanded = cell; expanded != best_;) {
      expanded = best_;
      consider_neighbors(expanded);
    }
    return best_;
  }

 private:
  void set_median(std::int32_t cell) {
    const Index k = graph_.k();
    for (Index dimension = 0; dimension < points_.cols; ++dimension) {
      for (Index i = 0; i < k; ++i) {
        coordinates_[i] = points_(graph_.indices(cell, i), dimension);
      }
      const auto upper = coordinates_.begin() + k / 2;
      std::ranges::nth_element(coordinates_, upper);
      const double lower = k % 2 == 1 ? *upper : *std::max_element(coordinates_.begin(), upper);
      median_[dimension] = (lower + *upper) / 2;
    }
  }

  void consider_neighbors(std::int32_t cell) {
    for (const std::int32_t neighbor : graph_.indices.row(cell)) {
      consider(neighbor);
    }
  }

  void consider(std::int32_t cell) {
    if (last_search_[cell] == search_) {
      return;
    }
    last_search_[cell] = search_;
    const double* point = &points_(cell, 0);
    const double* median = median_.data();
    double distance = 0;
#pragma omp simd reduction(+ : distance)
    for (Index dimension = 0; dimension < points_.cols; ++dimension) {
      distance += (point[dimension] - median[dimension]) * (point[dimension] - median[dimension]);
    }
    if (std::pair(distance, cell) < std::pair(best_distance_, best_)) {
      best_distance_ = distance;
      best_ = cell;
    }
  }

  MatrixView<const double> points_;
  const NeighborGraph& graph_;
  std::vector<double> median_;
  std::vector<double> coordinates_;
  /// For each cell, the last search that has seen it.
  std::vector<std::int32_t> last_search_;
  std::int32_t search_ = -1;
  std::int32_t best_ = 0;
  double best_distance_ = 0;
};

std::vector<std::int32_t> choose_index_cells(const Context& context,
                                             MatrixView<const double> points,
                                             const NeighborGraph& graph,
                                             const NeighborhoodOptions& options) {
  std::vector<std::int32_t> cells(points.rows);
  std::iota(cells.begin(), cells.end(), 0);
  Random(options.seed).shuffle(cells.data(), points.rows);
  cells.resize(static_cast<Index>(std::ceil(options.sampled_share * points.rows)));

  std::vector<CentreFinder> finders(context.threads(), CentreFinder(points, graph));
  parallel_ranges(context, std::ssize(cells), 64, [&](Index begin, Index end, int worker) {
    for (Index i = begin; i < end; ++i) {
      cells[i] = finders[worker].centre_of(cells[i]);
    }
  });
  std::ranges::sort(cells);
  cells.erase(std::unique(cells.begin(), cells.end()), cells.end());
  return cells;
}

}  // namespace

std::vector<Neighborhood> cover_with_neighborhoods(const Context& context,
                                                   MatrixView<const double> points,
                                                   const NeighborGraph& graph,
                                                   const NeighborhoodOptions& options) {
  std::vector<Neighborhood> neighborhoods;
  std::vector<std::int32_t> neighborhood_of(points.rows, -1);
  for (const std::int32_t cell : choose_index_cells(context, points, graph, options)) {
    neighborhood_of[cell] = static_cast<std::int32_t>(neighborhoods.size());
    const std::span<const std::int32_t> nearest = graph.indices.row(cell);
    neighborhoods.push_back(
        {cell, {nearest.begin(), nearest.end()}, graph.distances(cell, graph.k() - 1)});
    neighborhoods.back().cells.push_back(cell);
  }
  for (std::int32_t cell = 0; cell < points.rows; ++cell) {
    for (const std::int32_t neighbor : graph.indices.row(cell)) {
      if (neighborhood_of[neighbor] >= 0) {
        neighborhoods[neighborhood_of[neighbor]].cells.push_back(cell);
      }
    }
  }
  parallel_ranges(context, std::ssize(neighborhoods), 256, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      std::vector<std::int32_t>& cells = neighborhoods[i].cells;
      std::ranges::sort(cells);
      cells.erase(std::unique(cells.begin(), cells.end()), cells.end());
    }
  });
  return neighborhoods;
}

}  // namespace cellwarp::abundance
