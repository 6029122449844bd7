#pragma once

#include "backend/group_sums.hpp"
#include "kernels/warp.cuh"

namespace cellwarp::gpu {
namespace {

/// One block for each group. It adds one row at a time, whose distinct indices cannot collide.
__global__ void add_row_groups_kernel(DeviceSparse matrix, DeviceRowGroups groups,
                                      DeviceMatrix<double> sums) {
  double* const target = sums.row(blockIdx.x);
  for (Index member = groups.offsets[blockIdx.x]; member < groups.offsets[blockIdx.x + 1];
       ++member) {
    const Index row = groups.rows[member];
    const Index end = matrix.offsets[row + 1];
    for (Index k = matrix.offsets[row] + threadIdx.x; k < end; k += blockDim.x) {
      target[matrix.indices[k]] += matrix.values[k];
    }
    __syncthreads();
  }
}

/// One warp for each row, 32 entries at a time. Of the lanes that hold the same group, the first
/// adds up their values and writes the total.
__global__ void add_col_groups_kernel(DeviceSparse matrix,
                                      DeviceSpan<const std::int32_t> group_of_col,
                                      DeviceMatrix<double> sums) {
  const Index row = grid_warp_index();
  if (row >= matrix.rows) {
    return;
  }
  const Index end = matrix.offsets[row + 1];
  for (Index start = matrix.offsets[row]; start < end; start += warp_size) {
    const Index k = start + lane_index();
    const int group = k < end ? group_of_col[matrix.indices[k]] : -1;
    const float value = k < end ? matrix.values[k] : 0;

    double total = 0;
    bool writes = group >= 0;
    for (int lane = 0; lane < warp_size; ++lane) {
      const int other_group = __shfl_sync(all_lanes, group, lane);
      const float other_value = __shfl_sync(all_lanes, value, lane);
      if (other_group == group) {
        total += other_value;
        writes = writes && lane >= lane_index();
      }
    }
    if (writes) {
      sums(group, row) += total;
    }
    __syncwarp();
  }
}

}  // namespace
}  // namespace cellwarp::gpu
