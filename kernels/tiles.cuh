#pragma once

#include "backend/device_view.hpp"
#include "kernels/column_parts.cuh"

namespace cellwarp::gpu {
namespace {

constexpr Index summed_rows = 128;

/// Leaves parts of two rows: the weighted sums of the values and of their squares.
__global__ void sum_columns(DeviceMatrix<const float> matrix, DeviceSpan<const float> weights,
                            Parts parts) {
  const Index col = thread_column();
  if (col >= matrix.cols()) {
    return;
  }
  const Index first = blockIdx.x * summed_rows;
  const Index end = first + summed_rows < matrix.rows() ? first + summed_rows : matrix.rows();
  float sum = 0;
  float squares = 0;
#pragma unroll 8
  for (Index row = first; row < end; ++row) {
    const float value = matrix(row, col);
    const float weighted = weights.empty() ? value : weights[row] * value;
    sum += weighted;
    squares += weighted * value;
  }
  parts(blockIdx.x, 0, col) = sum;
  parts(blockIdx.x, 1, col) = squares;
}

}  // namespace
}  // namespace cellwarp::gpu
