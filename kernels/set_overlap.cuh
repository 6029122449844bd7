#pragma once

#include <mma.h>

#include <cstdint>

#include "backend/jaccard.hpp"
#include "kernels/warp.cuh"

// Intersections of two blocks of sets as a product of bit matrices, on integer tensor cores. The
// sets stay packed in global memory, and are widened to bytes on their way into shared memory.

namespace cellwarp::gpu {
namespace {

struct alignas(16) FourWords {
  std::uint32_t words[4];
};

constexpr int chunk_bits = 128;
/// A thread block counts for this many sets of each side.
constexpr int overlap_side = 128;
constexpr int overlap_threads = 2 * overlap_side;

/// Sets the bits of `block` in `bits`, which is chunks x sets and starts as zeros. A thread takes
/// one band of one set, and no other thread writes those words.
__global__ void pack_sets_kernel(DeviceBinary block, DeviceMatrix<FourWords> bits) {
  const Index band = grid_thread_index() / block.rows;
  const Index set = grid_thread_index() % block.rows;
  if (band >= block.bands()) {
    return;
  }
  const auto members = block.entries(band, set);
  for (Index entry = 0; entry < members.size(); ++entry) {
    const Index member = band * band_width + members[entry];
    bits(member / chunk_bits, set).words[member % chunk_bits / 32] |= 1U << (member % 32);
  }
}

/// shared(i, j) = the members that set i of `left` and set j of `right` have in common. With
/// `upper_only`, tiles below the diagonal are left out. Each warp holds 32 x 64 counts.
__global__ void __launch_bounds__(overlap_threads)
    count_shared_kernel(DeviceMatrix<const FourWords> left, DeviceMatrix<const FourWords> right,
                        bool upper_only, DeviceMatrix<int> shared) {
  namespace wmma = nvcuda::wmma;
  constexpr int side = 16;
  constexpr int slices = chunk_bits / side;
  constexpr int warp_rows = 2;
  constexpr int warp_cols = 4;
  if (upper_only && blockIdx.y > blockIdx.x) {
    return;
  }
  // For each slice of 16 members, one byte a member: the left sets, then the right ones.
  __shared__ __align__(128) FourWords bytes[slices][overlap_threads];
  const auto tile_at = [&](int slice, int set) {
    return reinterpret_cast<const unsigned char*>(&bytes[slice][set]);
  };

  const int thread = static_cast<int>(threadIdx.x);
  const bool loads_left = thread < overlap_side;
  const DeviceMatrix<const FourWords> source = loads_left ? left : right;
  const Index own_set =
      Index{loads_left ? blockIdx.y : blockIdx.x} * overlap_side + thread % overlap_side;
  const int first_row = warp_index() / 2 * warp_rows * side;
  const int first_col = warp_index() % 2 * warp_cols * side;

  wmma::fragment<wmma::accumulator, side, side, side, int> counts[warp_rows][warp_cols];
#pragma unroll
  for (int i = 0; i < warp_rows * warp_cols; ++i) {
    wmma::fill_fragment(counts[i / warp_cols][i % warp_cols], 0);
  }

  FourWords packed = source(0, own_set);
  for (Index chunk = 0; chunk < left.rows(); ++chunk) {
    // This shuffles the members, but alike on both sides.
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      FourWords widened;
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        widened.words[word] = (packed.words[word] >> slice) & 0x01010101U;
      }
      bytes[slice][thread] = widened;
    }
    __syncthreads();
    if (chunk + 1 < left.rows()) {
      packed = source(chunk + 1, own_set);
    }
#pragma unroll
    for (int slice = 0; slice < slices; ++slice) {
      wmma::fragment<wmma::matrix_a, side, side, side, unsigned char, wmma::row_major> a[warp_rows];
#pragma unroll
      for (int i = 0; i < warp_rows; ++i) {
        wmma::load_matrix_sync(a[i], tile_at(slice, first_row + i * side), side);
      }
#pragma unroll
      for (int j = 0; j < warp_cols; ++j) {
        wmma::fragment<wmma::matrix_b, side, side, side, unsigned char, wmma::col_major> b;
        wmma::load_matrix_sync(b, tile_at(slice, overlap_side + first_col + j * side), side);
#pragma unroll
        for (int i = 0; i < warp_rows; ++i) {
          wmma::mma_sync(counts[i][j], a[i], b, counts[i][j]);
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < warp_rows * warp_cols; ++i) {
    const Index row = Index{blockIdx.y} * overlap_side + first_row + i / warp_cols * side;
    const Index col = Index{blockIdx.x} * overlap_side + first_col + i % warp_cols * side;
    wmma::store_matrix_sync(&shared(row, col), counts[i / warp_cols][i % warp_cols],
                            static_cast<unsigned>(shared.stride()), wmma::mem_row_major);
  }
}

/// The intersections of the sets from `first_row` with those from `first_col`.
struct SharedCounts {
  DeviceMatrix<const int> counts;
  Index first_row;
  Index first_col;
  DeviceSpan<const float> sizes;

  __device__ float similarity(Index i, Index j) const {
    return jaccard_similarity(static_cast<float>(counts(i, j)), sizes[first_row + i],
                              sizes[first_col + j]);
  }
};

__global__ void store_similarities_kernel(SharedCounts shared, float diagonal,
                                          DeviceSpan<float> tiles) {
  const Index i = grid_thread_index() / shared.counts.cols();
  const Index j = grid_thread_index() % shared.counts.cols();
  const Index row = shared.first_row + i;
  const Index col = shared.first_col + j;
  if (i < shared.counts.rows() && SymmetricTiles::holds(row, col)) {
    tiles[SymmetricTiles::offset(row, col)] = row == col ? diagonal : shared.similarity(i, j);
  }
}

/// A warp screens one set's candidates 32 at a time. Few pass, and its first lane inserts those.
__global__ void keep_nearest_kernel(SharedCounts shared, DeviceMatrix<std::int32_t> neighbors,
                                    DeviceMatrix<float> similarities) {
  const Index i = grid_warp_index();
  if (i >= shared.counts.rows()) {
    return;
  }
  const Index set = shared.first_row + i;
  const Index k = neighbors.cols();
  const bool keeps_list = lane_index() == 0;
  for (Index place = 0; keeps_list && shared.first_col == 0 && place < k; ++place) {
    neighbors(set, place) = -1;
    similarities(set, place) = 0;
  }
  const auto read_weakest = [&] {
    return __shfl_sync(all_lanes, keeps_list ? similarities(set, k - 1) : 0.0F, 0);
  };

  float weakest = read_weakest();
  for (Index start = 0; start < shared.counts.cols(); start += warp_size) {
    const Index j = start + lane_index();
    const bool is_candidate = j < shared.counts.cols() && shared.first_col + j != set;
    float similarity = is_candidate ? shared.similarity(i, j) : 0;
    while (const unsigned passing = __ballot_sync(all_lanes, similarity > weakest)) {
      const int lane = __ffs(static_cast<int>(passing)) - 1;
      const float offered = __shfl_sync(all_lanes, similarity, lane);
      if (keeps_list) {
        insert_neighbor(static_cast<std::int32_t>(shared.first_col + start + lane), offered, k,
                        neighbors.row(set), similarities.row(set));
      }
      if (lane_index() == lane) {
        similarity = 0;
      }
      weakest = read_weakest();
    }
  }
}

}  // namespace
}  // namespace cellwarp::gpu
