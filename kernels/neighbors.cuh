#pragma once

#include <mma.h>

#include <cstdint>

#include "backend/kd_search.hpp"
#include "backend/neighbor_lists.hpp"
#include "kernels/neighbor_screen.cuh"

// Each warp owns 64 queries and sweeps over the references, 64 at a time. Pairs that pass the
// screen wait in a queue until there is one for each lane, and then get their float64 distance. A
// query that half precision cannot resolve just passes more pairs, so the result is always exact.
// Warps share nothing, and none waits while another empties its queue.

namespace cellwarp::gpu {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int tile_fragments = 4;
constexpr int neighbor_tile = tile_fragments * fragment_side;
constexpr int neighbor_warps = 4;

using SumFragment = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;
constexpr int lane_sums = SumFragment::num_elements;
static_assert(lane_sums * warp_size == fragment_area);

/// A warp's shared memory.
struct alignas(32) WarpQueue {
  /// For each lane's elements of a fragment, row * 16 + column.
  float places[fragment_area];
  std::int32_t queries[2 * warp_size];
  std::int32_t references[2 * warp_size];
};

/// CUDA does not say which lane holds which element of a fragment, so this loads one to find out.
__device__ void find_places(WarpQueue& queue) {
  for (int place = lane_index(); place < fragment_area; place += warp_size) {
    queue.places[place] = static_cast<float>(place);
  }
  __syncwarp();
  SumFragment loaded;
  wmma::load_matrix_sync(loaded, queue.places, fragment_side, wmma::mem_row_major);
  __syncwarp();
#pragma unroll
  for (int e = 0; e < lane_sums; ++e) {
    queue.places[e * warp_size + lane_index()] = loaded.x[e];
  }
  __syncwarp();
}

/// One bit for each of a lane's sums in a tile, numbered by fragment row, fragment column, element.
struct LaneHits {
  std::uint64_t low;
  std::uint64_t high;

  __device__ bool any() const { return (low | high) != 0; }

  __device__ int take() {
    const bool in_low = low != 0;
    const std::uint64_t word = in_low ? low : high;
    low &= low - 1;
    high = in_low ? high : high & (high - 1);
    return __ffsll(static_cast<long long>(word)) - 1 + (in_low ? 0 : 64);
  }
};

__device__ __forceinline__ std::uint64_t positive_bits(const SumFragment (&row)[tile_fragments]) {
  unsigned signs = 0;
#pragma unroll
  for (int bit = tile_fragments * lane_sums - 1; bit >= 0; --bit) {
    signs = signs << 1 | __float_as_uint(row[bit / lane_sums].x[bit % lane_sums]) >> 31;
  }
  return ~signs;
}

__device__ __forceinline__ LaneHits screen_tile(const NeighborScreen& screen, Index first_query,
                                                Index first_reference) {
  SumFragment sums[tile_fragments][tile_fragments];
#pragma unroll
  for (int f = 0; f < tile_fragments * tile_fragments; ++f) {
    wmma::fill_fragment(sums[f / tile_fragments][f % tile_fragments], 0);
  }
  const __half* queries = screen.queries.fragment(first_query, 0);
  const __half* references = screen.references.fragment(first_reference, 0);
  const Index pitch = screen.queries.depth * fragment_area;
#pragma unroll 1
  for (Index offset = 0; offset < pitch; offset += fragment_area) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> left[tile_fragments];
    wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::col_major> right[tile_fragments];
#pragma unroll
    for (int i = 0; i < tile_fragments; ++i) {
      wmma::load_matrix_sync(right[i], references + i * pitch + offset, fragment_side);
      wmma::load_matrix_sync(left[i], queries + i * pitch + offset, fragment_side);
    }
#pragma unroll
    for (int f = 0; f < tile_fragments * tile_fragments; ++f) {
      SumFragment& sum = sums[f / tile_fragments][f % tile_fragments];
      wmma::mma_sync(sum, left[f / tile_fragments], right[f % tile_fragments], sum);
    }
  }
  return {positive_bits(sums[0]) | positive_bits(sums[1]) << 32,
          positive_bits(sums[2]) | positive_bits(sums[3]) << 32};
}

__device__ double exact_square(DeviceMatrix<const double> points, Index a, Index b) {
  double square = 0;
#pragma unroll 8
  for (Index j = 0; j < points.cols(); ++j) {
    const double gap = points(a, j) - points(b, j);
    square += gap * gap;
  }
  return square;
}

/// Offers the queue's entries from `first` to `end`, at most one for each lane, to their lists.
__device__ void offer_queued(const NeighborScreen& screen, const NeighborLists& lists,
                             const WarpQueue& queue, int first, int end) {
  const int entry = first + lane_index();
  const Index slot = entry < end ? queue.queries[entry] : 0;
  const Index point = screen.point_in(slot);
  const Index neighbor = entry < end ? screen.point_in(queue.references[entry]) : point;
  const double square = neighbor == point ? 0 : exact_square(screen.points, point, neighbor);
  const bool wanted = neighbor != point && square <= lists.worst_square(point);

  // Lanes with the same query take turns.
  const unsigned wanting = __ballot_sync(all_lanes, wanted);
  int turn = 0;
  for (int lane = 0; wanted && lane < lane_index(); ++lane) {
    turn += (wanting >> lane & 1) != 0 && queue.queries[first + lane] == slot ? 1 : 0;
  }
  __syncwarp();
  for (int round = 0; __any_sync(all_lanes, wanted && turn >= round); ++round) {
    if (wanted && turn == round) {
      lists.offer(point, static_cast<std::int32_t>(neighbor), square);
      screen.set_reach(slot, lists.worst_square(point));
    }
    __syncwarp();
  }
}

/// Offers the references in the slots from `begin` to `end` to every query. One warp for each tile
/// of queries.
__global__ void __launch_bounds__(neighbor_warps* warp_size)
    sweep_references(NeighborScreen screen, NeighborLists lists, Index begin, Index end) {
  __shared__ WarpQueue queues[neighbor_warps];
  const Index first_query = grid_warp_index() * neighbor_tile;
  if (first_query >= screen.norms.size()) {
    return;
  }
  WarpQueue& queue = queues[warp_index()];
  find_places(queue);

  int queued = 0;
  for (Index first_reference = begin; first_reference < end; first_reference += neighbor_tile) {
    LaneHits hits = screen_tile(screen, first_query, first_reference);
    while (const unsigned pushing = __ballot_sync(all_lanes, hits.any())) {
      if (hits.any()) {
        const int bit = hits.take();
        const int fragment = bit / lane_sums;
        const auto place =
            static_cast<int>(queue.places[bit % lane_sums * warp_size + lane_index()]);
        const int row = fragment / tile_fragments * fragment_side + place / fragment_side;
        const int column = fragment % tile_fragments * fragment_side + place % fragment_side;
        const int entry = queued + __popc(pushing & ((1U << lane_index()) - 1));
        queue.queries[entry] = static_cast<std::int32_t>(first_query + row);
        queue.references[entry] = static_cast<std::int32_t>(first_reference + column);
      }
      queued += __popc(pushing);
      __syncwarp();
      if (queued >= warp_size) {
        offer_queued(screen, lists, queue, queued - warp_size, queued);
        queued -= warp_size;
      }
    }
  }
  offer_queued(screen, lists, queue, 0, queued);
}

/// One thread for each point.
__global__ void clear_neighbor_lists(NeighborLists lists) {
  if (grid_thread_index() < lists.indices.rows()) {
    lists.clear(grid_thread_index());
  }
}

/// Keeps a point's list up to date during its search of a tree.
class ListCollector {
 public:
  __device__ ListCollector(const NeighborLists& lists, Index point) : lists_(lists), point_(point) {
    lists.clear(point);
  }

  __device__ double worst_square() const { return worst_square_; }

  __device__ void offer(std::int32_t neighbor, double square) {
    if (square <= worst_square_) {
      lists_.offer(point_, neighbor, square);
      worst_square_ = lists_.worst_square(point_);
    }
  }

 private:
  NeighborLists lists_;
  Index point_;
  double worst_square_ = HUGE_VAL;
};

/// One thread for each point, in the tree's order, so that a warp's searches visit the same nodes.
__global__ void search_kd_tree(DeviceKdTree tree, NeighborLists lists) {
  const Index position = grid_thread_index();
  if (position < tree.points.size()) {
    ListCollector collector(lists, tree.points[position].index);
    KdSearch<ListCollector>(tree, position, collector).run();
  }
}

}  // namespace
}  // namespace cellwarp::gpu
