#pragma once

#include "backend/sparse.hpp"
#include "kernels/floats.cuh"
#include "kernels/warp.cuh"

namespace cellwarp::gpu {
namespace {

/// A thread sums `Width` columns of one row. Its neighbours hold the next columns, so they share
/// each entry's index and read a row of `x` together.
template <int Width>
__global__ void sparse_product_kernel(DeviceSparse a, DeviceMatrix<const float> x,
                                      DeviceMatrix<float> out, PanelUpdate update) {
  const Index threads_per_row = out.cols() / Width;
  const Index row = grid_thread_index() / threads_per_row;
  const Index col = grid_thread_index() % threads_per_row * Width;
  if (row >= a.rows) {
    return;
  }
  float sums[Width] = {};
  const Index end = a.offsets[row + 1];
#pragma unroll 4
  for (Index entry = a.offsets[row]; entry < end; ++entry) {
    const float weight = a.values[entry];
    const Floats<Width> operand = load_floats<Width>(x.row(a.indices[entry]) + col);
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      sums[i] += weight * operand.values[i];
    }
  }
  RowUpdate(update, x, out, row).store(col, Width, sums);
}

constexpr int relaxed_pairs = 4;

/// Laid out as the product above, with four pairs of columns to a thread.
template <bool IsFirst>
__global__ void relax_kernel(DeviceSparse a, RelaxationStep step) {
  struct alignas(relaxed_pairs * sizeof(PackedPair)) Pairs {
    PackedPair values[relaxed_pairs];
  };
  const Index threads_per_row = step.next.cols() / relaxed_pairs;
  const Index row = grid_thread_index() / threads_per_row;
  const Index first = grid_thread_index() % threads_per_row * relaxed_pairs;
  if (row >= a.rows) {
    return;
  }
  float low[relaxed_pairs] = {};
  float high[relaxed_pairs] = {};
  const Index end = IsFirst ? 0 : a.offsets[row + 1];
#pragma unroll 4
  for (Index entry = a.offsets[row]; entry < end; ++entry) {
    const float weight = a.values[entry];
    const Pairs operand =
        *reinterpret_cast<const Pairs*>(step.direction.row(a.indices[entry]) + first);
#pragma unroll
    for (int i = 0; i < relaxed_pairs; ++i) {
      low[i] += weight * RelaxationStep::low(operand.values[i]);
      high[i] += weight * RelaxationStep::high(operand.values[i]);
    }
  }
#pragma unroll
  for (int i = 0; i < relaxed_pairs; ++i) {
    step.finish<IsFirst>(row, first + i, low[i], high[i]);
  }
}

__global__ void panel_update_kernel(DeviceMatrix<const float> product, DeviceMatrix<const float> x,
                                    DeviceMatrix<float> out, PanelUpdate update) {
  const Index row = grid_thread_index() / out.cols();
  const Index col = grid_thread_index() % out.cols();
  if (row < out.rows()) {
    float value = product(row, col);
    RowUpdate(update, x, out, row).store(col, 1, &value);
  }
}

__global__ void narrow_offsets_kernel(DeviceSpan<const Index> wide,
                                      DeviceSpan<std::int32_t> narrow) {
  if (grid_thread_index() < narrow.size()) {
    narrow[grid_thread_index()] = static_cast<std::int32_t>(wide[grid_thread_index()]);
  }
}

__global__ void select_rows_kernel(DeviceMatrix<const float> x, DeviceSpan<const std::int32_t> rows,
                                   DeviceMatrix<float> out) {
  const Index row = grid_thread_index() / out.cols();
  const Index col = grid_thread_index() % out.cols();
  if (row < out.rows()) {
    out(row, col) = x(rows[row], col);
  }
}

}  // namespace
}  // namespace cellwarp::gpu
