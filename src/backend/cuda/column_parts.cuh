#pragma once

#include <algorithm>

#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"
#include "kernels/column_parts.cuh"

namespace cellwarp::gpu {
namespace {

/// A block for each run of rows, and a thread for each column.
LaunchShape columns_in_runs(Index runs, Index cols) {
  const Index threads = std::clamp<Index>(round_up(cols, warp_size), warp_size, column_threads);
  return {
      .blocks = runs, .threads = static_cast<int>(threads), .block_rows = ceil_div(cols, threads)};
}

/// Owns the parts of a sum.
class PartSums {
 public:
  PartSums(CudaBackend& backend, Index count, Index rows, Index cols)
      : backend_(backend),
        buffer_(backend, count * rows * cols),
        parts_{buffer_.data(), count, rows, cols} {}

  const Parts& parts() const { return parts_; }

  template <class Sum>
  void add_into(DeviceMatrix<Sum> sums, DeviceSpan<const Index> bounds = {}) const {
    const LaunchShape shape{.blocks = sums.rows(),
                            .threads = part_warps * warp_size,
                            .block_rows = ceil_div(sums.cols(), warp_size)};
    launch(backend_, "add_parts", add_parts<Sum>, shape, parts_, bounds, sums);
  }

 private:
  CudaBackend& backend_;
  DeviceBuffer<float> buffer_;
  Parts parts_;
};

}  // namespace
}  // namespace cellwarp::gpu
