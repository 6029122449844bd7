#include "backend/neighbors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"
#include "kernels/neighbors.cuh"

namespace cellwarp::gpu {
namespace {

/// Where most points lie, judged so that a few far-off ones cannot squeeze the rest together.
struct Bulk {
  std::vector<double> centre;
  double radius;
};

double quantile(std::vector<double>& values, double share) {
  const auto rank = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), rank, values.end());
  return *rank;
}

Bulk locate_bulk(Backend& backend, DeviceMatrix<const double> points) {
  constexpr Index max_sample = 1024;
  constexpr double radius_margin = 64;
  constexpr double least_radius = 1e-140;
  const Index step = ceil_div(points.rows(), max_sample);
  const Matrix<double> sample =
      to_host(backend, DeviceMatrix<const double>(points.data(), ceil_div(points.rows(), step),
                                                  points.cols(), points.stride() * step));
  Bulk bulk;
  std::vector<double> column(sample.rows());
  std::vector<double> squares(sample.rows(), 0);
  for (Index j = 0; j < sample.cols(); ++j) {
    for (Index i = 0; i < sample.rows(); ++i) {
      column[i] = sample(i, j);
    }
    bulk.centre.push_back(quantile(column, 0.5));
    for (Index i = 0; i < sample.rows(); ++i) {
      squares[i] += (sample(i, j) - bulk.centre[j]) * (sample(i, j) - bulk.centre[j]);
    }
  }
  bulk.radius = std::max(least_radius, radius_margin * std::sqrt(quantile(squares, 0.99)));
  return bulk;
}

/// Steps of the golden ratio spread any stretch of slots evenly over the points.
Index choose_scatter(Index points) {
  auto scatter = static_cast<Index>(0.618 * static_cast<double>(points));
  while (std::gcd(scatter, points) != 1) {
    ++scatter;
  }
  return scatter;
}

class CudaNeighbors final : public NeighborPrimitives {
 public:
  explicit CudaNeighbors(CudaBackend& backend) : backend_(backend) {}

  double search_all_pairs(DeviceMatrix<const double> points, const NeighborLists& lists,
                          const SearchControl& control) override {
    const Index slots = round_up(points.rows(), neighbor_tile);
    const Index depth = ceil_div(points.cols() + extra_terms, fragment_side);
    const Bulk bulk = locate_bulk(backend_, points);
    const DeviceBuffer<double> centre = to_device(backend_, bulk.centre);
    const DeviceBuffer<double> norms(backend_, slots);
    DeviceBuffer<__half> copies(backend_, 2, slots * depth * fragment_side);
    copies.zero();
    const NeighborScreen screen{.points = points,
                                .centre = centre.span(),
                                .scale = ball_radius / bulk.radius,
                                .scatter = choose_scatter(points.rows()),
                                .queries = {copies.matrix().row(0), depth},
                                .references = {copies.matrix().row(1), depth},
                                .norms = norms.span()};
    launch(backend_, "fill_neighbor_screen", fill_neighbor_screen, threads_for(slots), screen);
    launch(backend_, "clear_neighbor_lists", clear_neighbor_lists, threads_for(points.rows()),
           lists);
    sweep(screen, lists, control);
    return 1;
  }

  void search_tree(const DeviceKdTree& tree, const NeighborLists& lists,
                   const SearchControl& control) override {
    launch(backend_, "search_kd_tree", search_kd_tree, threads_for(tree.points.size()), tree,
           lists);
    control.advance(tree.points.size());
  }

 private:
  /// Each launch takes as many references as stay in the L2 cache, however far the warps drift.
  void sweep(const NeighborScreen& screen, const NeighborLists& lists,
             const SearchControl& control) {
    const Index slots = screen.norms.size();
    const Index tile_bytes =
        screen.references.depth * fragment_side * neighbor_tile * sizeof(__half);
    const Index stretch =
        ceil_div(backend_.properties().l2CacheSize / 4 + 1, tile_bytes) * neighbor_tile;
    const LaunchShape shape{.blocks = ceil_div(slots / neighbor_tile, neighbor_warps),
                            .threads = neighbor_warps * warp_size};
    for (Index begin = 0; begin < slots; begin += stretch) {
      launch(backend_, "sweep_references", sweep_references, shape, screen, lists, begin,
             std::min(slots, begin + stretch));
      // Waiting here lets a run show its progress and be cancelled.
      backend_.synchronize();
      control.advance(std::min(stretch, screen.points.rows() - begin));
    }
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_neighbors(CudaBackend& backend) {
  backend.provide<NeighborPrimitives>(std::make_unique<CudaNeighbors>(backend));
}

}  // namespace cellwarp::gpu
