#pragma once

#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cstdint>

#include "backend/association.hpp"
#include "kernels/warp.cuh"

// Correlations of variants with unit vectors on tensor cores, handed straight to a reducer.
//
// Each number is split into a float16 and the float16 of what that leaves over, and the products
// of the parts are added in float32. That keeps about 21 bits, so nothing is computed twice. Hard
// calls have no low part, and their tiles skip that term.

namespace cellwarp::gpu {
namespace {

constexpr int scan_threads = 256;
/// A block takes this many variants by this many vectors.
constexpr int scan_tile = 128;
constexpr int scan_depth = 32;
constexpr int scan_stages = 3;
/// The padding keeps fragment loads free of bank conflicts.
constexpr int scan_pitch = scan_depth + 8;
constexpr int scan_stage_halves = 2 * scan_tile * scan_pitch;
constexpr std::size_t scan_shared_bytes = scan_stages * scan_stage_halves * sizeof(__half);
/// Applied to both sides, to lift the low parts clear of float16's subnormal range.
constexpr float split_scale = 256;

constexpr int fragment_side = 16;
/// A warp takes 4 x 2 fragments: 64 variants by 32 vectors.
constexpr int warp_row_fragments = 4;
constexpr int warp_column_fragments = 2;
constexpr int warps_across = scan_tile / warp_size;

/// Padded with zeros to whole tiles.
struct SplitMatrix {
  DeviceMatrix<__half> high;
  DeviceMatrix<__half> low;

  /// Returns whether the value has a low part.
  __device__ bool set(Index row, Index col, float value) const {
    const __half leading = __float2half(value * split_scale);
    const float rest = value * split_scale - __half2float(leading);
    high(row, col) = leading;
    low(row, col) = __float2half(rest);
    return rest != 0;
  }
};

struct SplitVariants {
  SplitMatrix values;
  /// For each row, what turns its products into correlations; 0 in the padding.
  DeviceSpan<float> scales;
  /// For each tile, whether any of its values has a low part. Starts as 0.
  DeviceSpan<unsigned> has_low_part;
};

/// A warp for each row. The vectors add to zero, so a variant may be shifted by any constant, and
/// the whole number nearest its mean keeps hard calls exact.
__global__ void split_variants_kernel(ScaledGenotypes variants, DeviceSpan<const Index> selected,
                                      SplitVariants split) {
  const Index row = grid_warp_index();
  if (row >= split.scales.size()) {
    return;
  }
  const bool present = row < selected.size();
  const Index variant = present ? selected[row] : 0;
  const double mean = present ? variants.genotypes.means[variant] : 0;
  const double whole = rint(mean);
  bool has_low_part = false;
  for (Index donor = lane_index(); donor < split.values.high.cols(); donor += warp_size) {
    const bool inside = present && donor < variants.genotypes.donors();
    const double value = inside ? variants.genotypes.alleles(variant, donor) - whole : 0;
    has_low_part |= split.values.set(row, donor, static_cast<float>(value));
  }
  if (has_low_part) {
    atomicOr(&split.has_low_part[row / scan_tile], 1U);
  }
  if (lane_index() == 0) {
    split.scales[row] = present ? variants.scales[variant] / (split_scale * split_scale) : 0;
  }
}

/// A warp for each row, which it brings to unit length.
__global__ void split_vectors_kernel(DeviceMatrix<const float> vectors, SplitMatrix split) {
  const Index row = grid_warp_index();
  if (row >= split.high.rows()) {
    return;
  }
  const Index length = row < vectors.rows() ? vectors.cols() : 0;
  float squares = 0;
  for (Index donor = lane_index(); donor < length; donor += warp_size) {
    squares += vectors(row, donor) * vectors(row, donor);
  }
  squares = warp_sum(squares);
  const float factor = squares > AssociationPrimitives::min_residual_share ? 1 / sqrtf(squares) : 0;
  for (Index donor = lane_index(); donor < split.high.cols(); donor += warp_size) {
    split.set(row, donor, donor < length ? vectors(row, donor) * factor : 0);
  }
}

/// Keeps the largest |r| of each stretch and vector. The bits of floats that are not negative
/// order as integers, and a maximum does not depend on the order of the threads.
struct StretchMaximum {
  /// For each row, padding included.
  DeviceSpan<const std::int32_t> stretches;
  DeviceMatrix<unsigned> largest;
  std::int32_t current = -1;
  float top = 0;

  __device__ void add(Index row, Index column, float correlation) {
    if (stretches[row] != current) {
      finish(column);
      current = stretches[row];
    }
    top = fmaxf(top, correlation);
  }

  __device__ void finish(Index column) {
    if (top > 0 && column < largest.cols()) {
      atomicMax(&largest(current, column), __float_as_uint(top));
    }
    top = 0;
  }
};

struct ThresholdBits {
  float threshold;
  Index vectors;
  DeviceMatrix<std::uint32_t> hits;

  __device__ void add(Index row, Index column, float correlation) const {
    const unsigned bits = __ballot_sync(all_lanes, correlation > threshold && column < vectors);
    if (lane_index() == 0 && row < hits.cols() && column < vectors) {
      hits(column / warp_size, row) = bits;
    }
  }

  __device__ void finish(Index /*column*/) const {}
};

using Sums = nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float>;

/// Starts the copy of 128 rows by 32 columns into shared memory.
__device__ __forceinline__ void fetch_tile(DeviceMatrix<__half> source, Index first_row,
                                           Index first_column, __half* tile) {
  constexpr int halves_per_copy = 8;
  constexpr int copies_per_row = scan_depth / halves_per_copy;
#pragma unroll
  for (int first = 0; first < scan_tile * copies_per_row; first += scan_threads) {
    const int copy = first + static_cast<int>(threadIdx.x);
    const int row = copy / copies_per_row;
    const int column = copy % copies_per_row * halves_per_copy;
    __pipeline_memcpy_async(tile + row * scan_pitch + column,
                            &source(first_row + row, first_column + column),
                            halves_per_copy * sizeof(__half));
  }
}

__device__ __forceinline__ void multiply_stage(
    const __half* variants, const __half* vectors,
    Sums (&sums)[warp_row_fragments][warp_column_fragments]) {
  using namespace nvcuda::wmma;
#pragma unroll
  for (int k = 0; k < scan_depth; k += fragment_side) {
    fragment<matrix_b, 16, 16, 16, __half, col_major> columns[warp_column_fragments];
#pragma unroll
    for (int j = 0; j < warp_column_fragments; ++j) {
      load_matrix_sync(columns[j], vectors + j * fragment_side * scan_pitch + k, scan_pitch);
    }
#pragma unroll
    for (int i = 0; i < warp_row_fragments; ++i) {
      fragment<matrix_a, 16, 16, 16, __half, row_major> rows;
      load_matrix_sync(rows, variants + i * fragment_side * scan_pitch + k, scan_pitch);
#pragma unroll
      for (int j = 0; j < warp_column_fragments; ++j) {
        mma_sync(sums[i][j], rows, columns[j], sums[i][j]);
      }
    }
  }
}

/// Blocks run over tiles of vectors (x) and of variants (y). Each lane gives the reducer the 64
/// correlations of one vector, in the order of the variants.
template <class Reducer>
__global__ void __launch_bounds__(scan_threads, 2)
    correlation_scan_kernel(SplitVariants variants, SplitMatrix vectors, Reducer reducer) {
  __half* stages = dynamic_shared<__half>();
  const Index first_variant = Index{blockIdx.y} * scan_tile;
  const Index first_vector = Index{blockIdx.x} * scan_tile;
  const int warp_row = warp_index() / warps_across * warp_row_fragments * fragment_side;
  const int warp_column = warp_index() % warps_across * warp_size;

  // The terms are low x high, high x low and high x high: smallest first.
  const int term_steps = static_cast<int>(vectors.high.cols() / scan_depth);
  const int end_step = 3 * term_steps;
  const auto fetch = [&](int step) {
    if (step < end_step) {
      const int term = (step >= term_steps ? 1 : 0) + (step >= 2 * term_steps ? 1 : 0);
      const Index column = Index{step - term * term_steps} * scan_depth;
      __half* stage = stages + step % scan_stages * scan_stage_halves;
      fetch_tile(term == 0 ? variants.values.low : variants.values.high, first_variant, column,
                 stage);
      fetch_tile(term == 1 ? vectors.low : vectors.high, first_vector, column,
                 stage + scan_tile * scan_pitch);
    }
    __pipeline_commit();
  };

  Sums sums[warp_row_fragments][warp_column_fragments];
#pragma unroll
  for (int i = 0; i < warp_row_fragments * warp_column_fragments; ++i) {
    nvcuda::wmma::fill_fragment(sums[i / warp_column_fragments][i % warp_column_fragments], 0.0F);
  }
  const int first_step = variants.has_low_part[blockIdx.y] != 0 ? 0 : term_steps;
  for (int ahead = 0; ahead < scan_stages - 1; ++ahead) {
    fetch(first_step + ahead);
  }
  for (int step = first_step; step < end_step; ++step) {
    __pipeline_wait_prior(scan_stages - 2);
    __syncthreads();
    fetch(step + scan_stages - 1);
    const __half* stage = stages + step % scan_stages * scan_stage_halves;
    multiply_stage(stage + warp_row * scan_pitch, stage + (scan_tile + warp_column) * scan_pitch,
                   sums);
  }
  __syncthreads();

  constexpr int staging_pitch = warp_size + 8;
  float* staging = dynamic_shared<float>() + warp_index() * fragment_side * staging_pitch;
  const Index column = first_vector + warp_column + lane_index();
#pragma unroll
  for (int i = 0; i < warp_row_fragments; ++i) {
#pragma unroll
    for (int j = 0; j < warp_column_fragments; ++j) {
      nvcuda::wmma::store_matrix_sync(staging + j * fragment_side, sums[i][j], staging_pitch,
                                      nvcuda::wmma::mem_row_major);
    }
    __syncwarp();
    for (int r = 0; r < fragment_side; ++r) {
      const Index row = first_variant + warp_row + i * fragment_side + r;
      reducer.add(row, column,
                  fabsf(staging[r * staging_pitch + lane_index()]) * variants.scales[row]);
    }
    __syncwarp();
  }
  reducer.finish(column);
}

}  // namespace
}  // namespace cellwarp::gpu
