#pragma once

#include "backend/device_view.hpp"
#include "core/arithmetic.hpp"
#include "kernels/floats.cuh"
#include "kernels/warp.cuh"

// Dense products in which only one of the three sides is long.

namespace cellwarp::gpu {
namespace {

constexpr int thin_side = 64;
constexpr int thin_depth = 16;
/// A thread makes this many rows and as many columns.
constexpr int thin_patch = 4;
constexpr int thin_patches = thin_side / thin_patch;
constexpr int thin_threads = thin_patches * thin_patches;

/// A factor of a product, as lines that run along the depth.
struct ThinOperand {
  DeviceMatrix<const float> matrix;
  bool lines_are_rows;

  /// Copies a step of the depth into shared memory, with 0 beyond `end` and beyond the last line.
  /// The extra patch spreads the stores over the banks.
  __device__ void stage(Index first_line, Index first, Index end,
                        Floats<thin_patch> (&tile)[thin_depth][thin_patches + 1]) const {
    const Index lines = lines_are_rows ? matrix.rows() : matrix.cols();
#pragma unroll
    for (int part = 0; part < thin_side * thin_depth / thin_threads; ++part) {
      const int i = part * thin_threads + static_cast<int>(threadIdx.x);
      const int line = lines_are_rows ? i / thin_depth : i % thin_side;
      const int k = lines_are_rows ? i % thin_depth : i / thin_side;
      float value = 0;
      if (first_line + line < lines && first + k < end) {
        value = lines_are_rows ? matrix(first_line + line, first + k)
                               : matrix(first + k, first_line + line);
      }
      tile[k][line / thin_patch].values[line % thin_patch] = value;
    }
  }
};

/// The result of each slice of the depth has `rows` rows, and they lie one under another in `out`.
struct ThinResult {
  DeviceMatrix<float> out;
  Index rows;
  float scale = 1;
  float keep = 0;
};

/// A block makes one tile of the result (x of the grid) for one slice of the depth (y).
__global__ void __launch_bounds__(thin_threads)
    thin_product_kernel(ThinOperand a, ThinOperand b, Index depth, Index slice_depth,
                        ThinResult result) {
  __shared__ Floats<thin_patch> left[thin_depth][thin_patches + 1];
  __shared__ Floats<thin_patch> right[thin_depth][thin_patches + 1];
  const Index tiles_across = ceil_div(result.out.cols(), thin_side);
  const Index first_row = blockIdx.x / tiles_across * thin_side;
  const Index first_col = blockIdx.x % tiles_across * thin_side;
  const int patch_row = static_cast<int>(threadIdx.x) / thin_patches;
  const int patch_col = static_cast<int>(threadIdx.x) % thin_patches;
  const Index begin = blockIdx.y * slice_depth;
  const Index end = begin + slice_depth < depth ? begin + slice_depth : depth;

  float sums[thin_patch][thin_patch] = {};
  for (Index first = begin; first < end; first += thin_depth) {
    a.stage(first_row, first, end, left);
    b.stage(first_col, first, end, right);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < thin_depth; ++k) {
      const Floats<thin_patch> rows = left[k][patch_row];
      const Floats<thin_patch> cols = right[k][patch_col];
#pragma unroll
      for (int i = 0; i < thin_patch * thin_patch; ++i) {
        sums[i / thin_patch][i % thin_patch] +=
            rows.values[i / thin_patch] * cols.values[i % thin_patch];
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < thin_patch * thin_patch; ++i) {
    const Index row = first_row + patch_row * thin_patch + i / thin_patch;
    const Index col = first_col + patch_col * thin_patch + i % thin_patch;
    if (row < result.rows && col < result.out.cols()) {
      float& target = result.out(blockIdx.y * result.rows + row, col);
      const float kept = result.keep == 0 ? 0 : result.keep * target;
      target = result.scale * sums[i / thin_patch][i % thin_patch] + kept;
    }
  }
}

}  // namespace
}  // namespace cellwarp::gpu
