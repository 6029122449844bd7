#pragma once

#include <cstdint>

#include "backend/jaccard.hpp"
#include "kernels/bit_tiles.cuh"
#include "kernels/warp.cuh"

// Similarities between two blocks of sets, from a product of their bit matrices.

namespace cellwarp::gpu {
namespace {

/// A warp compares this many sets of each side. The warps of a block share their loads in L1.
constexpr int overlap_side = SymmetricTiles::side;
constexpr int overlap_warp_rows = 4;
constexpr int overlap_warp_cols = 2;
constexpr int overlap_threads = overlap_warp_rows * overlap_warp_cols * warp_size;

constexpr int lanes_per_set = warp_size / bit_tile_sets;

/// Sets the bits of `block` in `bits`, which starts as zeros and has a row of tiles for each 256
/// members. A warp takes one band of one set.
__global__ void pack_sets_kernel(DeviceBinary block, DeviceMatrix<LaneBits> bits) {
  const Index band = grid_warp_index() / block.rows;
  const auto set = static_cast<int>(grid_warp_index() % block.rows);
  if (band >= block.bands()) {
    return;
  }
  const auto members = block.entries(band, set);
  for (Index entry = lane_index(); entry < members.size(); entry += warp_size) {
    const Index member = band * band_width + members[entry];
    LaneBits* tile = &bits(member / bit_tile_members, set / bit_tile_sets * warp_size);
    atomicOr(&word_of(tile, set % bit_tile_sets, static_cast<int>(member % bit_tile_members)),
             1U << (member % 32));
  }
}

/// Where the counts of a pair of blocks go. Both matrices have room up to a multiple of
/// `overlap_side`.
struct CountTargets {
  DeviceMatrix<int> counts;
  /// If not empty, it gets the transpose of `counts`.
  DeviceMatrix<int> mirror;
  /// Leaves out the tiles below the diagonal.
  bool upper_only = false;
};

/// counts(i, j) = the members that set i of `left` and set j of `right` have in common.
__global__ void __launch_bounds__(overlap_threads, 1)
    count_shared_kernel(DeviceMatrix<const LaneBits> left, DeviceMatrix<const LaneBits> right,
                        CountTargets targets) {
  constexpr int tiles = overlap_side / bit_tile_sets;
  const Index first_row =
      (Index{blockIdx.y} * overlap_warp_rows + warp_index() / overlap_warp_cols) * overlap_side;
  const Index first_col =
      (Index{blockIdx.x} * overlap_warp_cols + warp_index() % overlap_warp_cols) * overlap_side;
  if (first_row >= targets.counts.rows() || first_col >= targets.counts.cols() ||
      (targets.upper_only && first_row > first_col)) {
    return;
  }

  struct Chunk {
    BitFragment rows[tiles];
    BitFragment cols[tiles];
  };
  const auto load = [&](Index chunk) {
    Chunk loaded;
#pragma unroll
    for (int i = 0; i < tiles; ++i) {
      loaded.rows[i] = load_fragment(&left(chunk, first_row * lanes_per_set + i * warp_size));
      loaded.cols[i] = load_fragment(&right(chunk, first_col * lanes_per_set + i * warp_size));
    }
    return loaded;
  };
  LaneCounts counts[tiles][tiles] = {};
  Chunk upcoming = load(0);
  const Index chunks = left.rows();
#pragma unroll 2
  for (Index chunk = 0; chunk < chunks; ++chunk) {
    const Chunk current = upcoming;
    upcoming = load(chunk + 1 < chunks ? chunk + 1 : chunk);
#pragma unroll
    for (int i = 0; i < tiles * tiles; ++i) {
      add_intersections(current.rows[i / tiles], current.cols[i % tiles],
                        counts[i / tiles][i % tiles]);
    }
  }

#pragma unroll
  for (int tile = 0; tile < tiles * tiles; ++tile) {
#pragma unroll
    for (int i = 0; i < LaneCounts::size; i += 2) {
      const Index row = first_row + tile / tiles * bit_tile_sets + LaneCounts::row(i);
      const Index col = first_col + tile % tiles * bit_tile_sets + LaneCounts::col(i);
      const int* pair = &counts[tile / tiles][tile % tiles].values[i];
      *reinterpret_cast<int2*>(&targets.counts(row, col)) = {pair[0], pair[1]};
      if (!targets.mirror.empty()) {
        targets.mirror(col, row) = pair[0];
        targets.mirror(col + 1, row) = pair[1];
      }
    }
  }
}

/// The intersections of the sets from `first_row` with those from `first_col`.
struct SharedCounts {
  DeviceMatrix<const int> counts;
  Index first_row;
  Index first_col;
  DeviceSpan<const float> sizes;
};

__global__ void store_similarities_kernel(SharedCounts shared, SetSimilarity kind, float diagonal,
                                          DeviceSpan<float> tiles) {
  const Index i = grid_thread_index() / shared.counts.cols();
  const Index j = grid_thread_index() % shared.counts.cols();
  const Index row = shared.first_row + i;
  const Index col = shared.first_col + j;
  if (i < shared.counts.rows() && SymmetricTiles::holds(row, col)) {
    const float similarity = set_similarity(kind, static_cast<float>(shared.counts(i, j)),
                                            shared.sizes[row], shared.sizes[col]);
    tiles[SymmetricTiles::offset(row, col)] = row == col ? diagonal : similarity;
  }
}

/// One set's most similar others, most similar first. A whole warp calls each function.
struct NearestList {
  std::int32_t* neighbors;
  float* similarities;
  Index k;

  __device__ void clear() const {
    for (Index place = lane_index(); place < k; place += warp_size) {
      neighbors[place] = -1;
      similarities[place] = 0;
    }
    __syncwarp();
  }

  /// Goes behind its equals, and drops the last. The weaker entries move back a warp at a time.
  __device__ void insert(std::int32_t set, float similarity) const {
    for (Index end = k; end > 0; end -= warp_size) {
      const Index place = end - 1 - lane_index();
      const bool changes = place >= 0 && similarities[place] < similarity;
      const bool takes_previous = changes && place > 0 && similarities[place - 1] < similarity;
      const std::int32_t new_set = takes_previous ? neighbors[place - 1] : set;
      const float new_similarity = takes_previous ? similarities[place - 1] : similarity;
      __syncwarp();
      if (changes) {
        neighbors[place] = new_set;
        similarities[place] = new_similarity;
      }
    }
    __syncwarp();
  }
};

/// A warp screens one set's candidates, in the order of their numbers. Few pass.
__global__ void keep_nearest_kernel(SharedCounts shared, DeviceMatrix<std::int32_t> neighbors,
                                    DeviceMatrix<float> similarities) {
  constexpr int loads_in_flight = 8;
  const Index i = grid_warp_index();
  if (i >= shared.counts.rows()) {
    return;
  }
  const Index set = shared.first_row + i;
  const NearestList list = {neighbors.row(set), similarities.row(set), neighbors.cols()};
  if (shared.first_col == 0) {
    list.clear();
  }

  const float size = shared.sizes[set];
  float weakest = list.similarities[list.k - 1];
  for (Index start = 0; start < shared.counts.cols(); start += loads_in_flight * warp_size) {
    // All loads come first: a division has a branch, which the compiler moves no load across.
    float counts[loads_in_flight];
    float sizes[loads_in_flight];
#pragma unroll
    for (int load = 0; load < loads_in_flight; ++load) {
      const Index j = start + load * warp_size + lane_index();
      const bool is_candidate = j < shared.counts.cols() && shared.first_col + j != set;
      counts[load] = is_candidate ? static_cast<float>(shared.counts(i, j)) : 0;
      sizes[load] = is_candidate ? shared.sizes[shared.first_col + j] : 0;
    }
#pragma unroll
    for (int load = 0; load < loads_in_flight; ++load) {
      float offer = jaccard_similarity(counts[load], size, sizes[load]);
      while (const unsigned passing = __ballot_sync(all_lanes, offer > weakest)) {
        const int lane = __ffs(static_cast<int>(passing)) - 1;
        list.insert(static_cast<std::int32_t>(shared.first_col + start + load * warp_size + lane),
                    __shfl_sync(all_lanes, offer, lane));
        offer = lane_index() == lane ? 0 : offer;
        weakest = list.similarities[list.k - 1];
      }
    }
  }
}

}  // namespace
}  // namespace cellwarp::gpu
