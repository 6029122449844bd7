#pragma once

#include <cuda_fp16.h>
#include <mma.h>

#include "core/arithmetic.hpp"
#include "kernels/column_parts.cuh"
#include "kernels/floats.cuh"

// left' * right on tensor cores, to float32 precision. Each column is scaled by a power of two into
// the range of half, and each value is split into two halves, x = high + low, which hold 22 bits.
// Then x y = high high + high low + low high. Tensor cores truncate as they add, so they sum only
// 16 rows at a time, and ordinary additions do the rest.

namespace cellwarp::gpu {
namespace {

namespace wmma = nvcuda::wmma;

constexpr Index scanned_rows = 128;

/// Raises each column's entry of `exponents` to the largest biased exponent among its values.
__global__ void find_exponents(DeviceMatrix<const float> matrix, DeviceSpan<int> exponents) {
  const Index col = thread_column();
  if (col >= matrix.cols()) {
    return;
  }
  const Index first = blockIdx.x * scanned_rows;
  const Index end = min(first + scanned_rows, matrix.rows());
  float largest = 0;
#pragma unroll 8
  for (Index row = first; row < end; ++row) {
    largest = fmaxf(largest, fabsf(matrix(row, col)));
  }
  atomicMax(&exponents[col], __float_as_int(largest) >> 23);
}

/// The power of two that brings a number with this biased exponent just below 2^15.
__device__ __forceinline__ float half_range_scale(int exponent) {
  constexpr int bias = 127;
  return __int_as_float(min(2 * bias + 14 - exponent, 2 * bias) << 23);
}

/// A tile whose columns are a multiple of 32, with what `find_exponents` found for them.
struct ScaledTile {
  DeviceMatrix<const float> values;
  DeviceSpan<const int> exponents;
};

constexpr int step_rows = 16;
/// A block makes a square of the product with this side, and each of its warps 64 x 32 of that.
constexpr int product_side = 128;
constexpr int product_threads = 256;
constexpr int left_fragments = 4;
constexpr int right_fragments = 2;
/// Rows summed in float32.
constexpr Index slice_rows = 4096;

/// One step's rows of one operand. The padding spreads the rows over the banks.
struct alignas(32) SplitRows {
  static constexpr int pitch = product_side + 8;

  __half high[step_rows][pitch];
  __half low[step_rows][pitch];
};

/// Moves a thread's share of an operand, four columns of every fourth row, into shared memory. The
/// loads are issued a step ahead, so that they overlap the products.
class RowSplitter {
 public:
  __device__ RowSplitter(const ScaledTile& tile, Index first_col, Index first_row, Index end_row)
      : source_(tile.values.row(first_row + own_row()) + first_col + own_col()),
        stride_(static_cast<int>(tile.values.stride())) {
    if (first_col + own_col() < tile.values.cols()) {
      rows_left_ = static_cast<int>(end_row - first_row) - own_row();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        scales_[i] = half_range_scale(tile.exponents[first_col + own_col() + i]);
      }
    }
  }

  __device__ __forceinline__ void load_next() {
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      const int row = i * row_spacing;
      loaded_[i] = row < rows_left_ ? load_floats<4>(source_ + row * stride_) : Floats<4>{};
    }
    source_ += step_rows * stride_;
    rows_left_ -= step_rows;
  }

  __device__ __forceinline__ void store(SplitRows& target) const {
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      FourHalves high;
      FourHalves low;
#pragma unroll
      for (int pair = 0; pair < 2; ++pair) {
        const float a = loaded_[i].values[2 * pair] * scales_[2 * pair];
        const float b = loaded_[i].values[2 * pair + 1] * scales_[2 * pair + 1];
        high.pairs[pair] = __floats2half2_rn(a, b);
        low.pairs[pair] = __floats2half2_rn(a - __low2float(high.pairs[pair]),
                                            b - __high2float(high.pairs[pair]));
      }
      const int row = own_row() + i * row_spacing;
      *reinterpret_cast<uint2*>(&target.high[row][own_col()]) = high.bits();
      *reinterpret_cast<uint2*>(&target.low[row][own_col()]) = low.bits();
    }
  }

 private:
  struct alignas(8) FourHalves {
    __half2 pairs[2];

    /// As one word, which a single instruction stores.
    __device__ uint2 bits() const {
      const __half2_raw raw[2] = {pairs[0], pairs[1]};
      uint2 word;
      memcpy(&word, raw, sizeof(word));
      return word;
    }
  };

  /// Half of a block's warps serve each operand.
  static constexpr int row_spacing = product_threads / warp_size / 2;
  static constexpr int own_rows = step_rows / row_spacing;

  __device__ static int own_row() { return warp_index() % row_spacing; }
  __device__ static int own_col() { return 4 * lane_index(); }

  const float* source_;
  int stride_;
  int rows_left_ = 0;
  float scales_[4] = {};
  Floats<4> loaded_[own_rows] = {};
};

using ProductSums = wmma::fragment<wmma::accumulator, 16, 16, 16, float>;

/// Adds one step's products to a warp's sums, which start at these columns of the two operands.
__device__ __forceinline__ void add_step(const SplitRows& left, int left_col,
                                         const SplitRows& right, int right_col,
                                         ProductSums (&sums)[left_fragments][right_fragments]) {
  using Left = wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::col_major>;
  using Right = wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major>;
  Right right_high[right_fragments];
  Right right_low[right_fragments];
#pragma unroll
  for (int j = 0; j < right_fragments; ++j) {
    wmma::load_matrix_sync(right_high[j], &right.high[0][right_col + 16 * j], SplitRows::pitch);
    wmma::load_matrix_sync(right_low[j], &right.low[0][right_col + 16 * j], SplitRows::pitch);
  }
#pragma unroll
  for (int i = 0; i < left_fragments; ++i) {
    Left high;
    Left low;
    wmma::load_matrix_sync(high, &left.high[0][left_col + 16 * i], SplitRows::pitch);
    wmma::load_matrix_sync(low, &left.low[0][left_col + 16 * i], SplitRows::pitch);
#pragma unroll
    for (int j = 0; j < right_fragments; ++j) {
      ProductSums step;
      wmma::fill_fragment(step, 0);
      wmma::mma_sync(step, low, right_high[j], step);
      wmma::mma_sync(step, high, right_low[j], step);
      wmma::mma_sync(step, high, right_high[j], step);
#pragma unroll
      for (int e = 0; e < ProductSums::num_elements; ++e) {
        sums[i][j].x[e] += step.x[e];
      }
    }
  }
}

/// Leaves the scaled product of each slice of rows as a part. The squares of one slice are
/// consecutive blocks, so that they share its rows through the L2 cache.
__global__ void __launch_bounds__(product_threads, 1)
    multiply_slices(ScaledTile left, ScaledTile right, Parts parts) {
  __shared__ SplitRows buffers[2][2];
  const Index across = ceil_div(parts.cols, product_side);
  const Index squares = ceil_div(parts.rows, product_side) * across;
  const Index slice = blockIdx.x / squares;
  const Index first_left = blockIdx.x % squares / across * product_side;
  const Index first_right = blockIdx.x % squares % across * product_side;
  const Index first_row = slice * slice_rows;
  const Index end_row = min(first_row + slice_rows, left.values.rows());

  const int side = threadIdx.x < product_threads / 2 ? 0 : 1;
  RowSplitter splitter = side == 0 ? RowSplitter(left, first_left, first_row, end_row)
                                   : RowSplitter(right, first_right, first_row, end_row);
  const int left_col = side * 16 * left_fragments;
  const int right_col = warp_index() % 4 * 16 * right_fragments;
  const bool has_work = first_left + left_col < parts.rows && first_right + right_col < parts.cols;

  ProductSums sums[left_fragments][right_fragments];
#pragma unroll
  for (int f = 0; f < left_fragments * right_fragments; ++f) {
    wmma::fill_fragment(sums[f / right_fragments][f % right_fragments], 0);
  }
  splitter.load_next();
  const auto steps = static_cast<int>(ceil_div(end_row - first_row, step_rows));
  for (int step = 0; step < steps; ++step) {
    SplitRows(&operands)[2] = buffers[step % 2];
    splitter.store(operands[side]);
    splitter.load_next();
    __syncthreads();
    if (has_work) {
      add_step(operands[0], left_col, operands[1], right_col, sums);
    }
  }

#pragma unroll
  for (int f = 0; f < left_fragments * right_fragments; ++f) {
    const Index row = first_left + left_col + 16 * (f / right_fragments);
    const Index col = first_right + right_col + 16 * (f % right_fragments);
    if (row < parts.rows && col < parts.cols) {
      wmma::store_matrix_sync(&parts(slice, row, col),
                              sums[f / right_fragments][f % right_fragments],
                              static_cast<unsigned>(parts.cols), wmma::mem_row_major);
    }
  }
}

/// One thread for each product.
__global__ void undo_scaling(DeviceSpan<const int> left_exponents,
                             DeviceSpan<const int> right_exponents, DeviceMatrix<double> products) {
  const Index row = grid_thread_index() / products.cols();
  const Index col = grid_thread_index() % products.cols();
  if (row < products.rows()) {
    products(row, col) /= static_cast<double>(half_range_scale(left_exponents[row])) *
                          half_range_scale(right_exponents[col]);
  }
}

}  // namespace
}  // namespace cellwarp::gpu
