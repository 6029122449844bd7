#pragma once

#include "backend/device_view.hpp"
#include "kernels/warp.cuh"

// Sums down the columns of a tall matrix, in two steps. A block takes a run of rows with one thread
// on each column, so every load is coalesced and no thread waits for another, and leaves a float32
// part. `add_parts` then adds the parts in float64, in a fixed order.

namespace cellwarp::gpu {
namespace {

constexpr int column_threads = 128;

/// Under a grid with runs of rows along x and columns along y.
__device__ __forceinline__ Index thread_column() {
  return Index{blockIdx.y} * blockDim.x + threadIdx.x;
}

/// `count` packed matrices of `rows` x `cols`.
struct Parts {
  float* data;
  Index count;
  Index rows;
  Index cols;

  __device__ __forceinline__ float& operator()(Index part, Index row, Index col) const {
    return data[(part * rows + row) * cols + col];
  }
};

constexpr int part_warps = 8;

/// Adds up each range of parts, given by `bounds` or else all of them, and stacks the results in
/// `sums`. A block takes 32 columns of one row of `sums`, and its warps take turns on the parts.
template <class Sum>
__global__ void __launch_bounds__(part_warps* warp_size)
    add_parts(Parts parts, DeviceSpan<const Index> bounds, DeviceMatrix<Sum> sums) {
  __shared__ double per_warp[part_warps][warp_size];
  const Index range = blockIdx.x / parts.rows;
  const Index row = blockIdx.x % parts.rows;
  const Index col = Index{blockIdx.y} * warp_size + lane_index();
  const Index first = bounds.empty() ? 0 : bounds[range];
  const Index end = bounds.empty() ? parts.count : bounds[range + 1];

  double sum = 0;
  if (col < sums.cols()) {
#pragma unroll 4
    for (Index part = first + warp_index(); part < end; part += part_warps) {
      sum += parts(part, row, col);
    }
  }
  per_warp[warp_index()][lane_index()] = sum;
  __syncthreads();
  if (warp_index() == 0 && col < sums.cols()) {
    for (int warp = 1; warp < part_warps; ++warp) {
      sum += per_warp[warp][lane_index()];
    }
    sums(blockIdx.x, col) = static_cast<Sum>(sum);
  }
}

}  // namespace
}  // namespace cellwarp::gpu
