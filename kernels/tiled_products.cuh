#pragma once

#include "backend/jaccard.hpp"
#include "kernels/floats.cuh"
#include "kernels/warp.cuh"

namespace cellwarp::gpu {
namespace {

constexpr int symmetric_threads = SymmetricTiles::side * panel_granule / 4;

/// A thread block makes one row of tiles (x of the grid) for 16 columns (y); a thread makes four
/// columns of one row.
__global__ void __launch_bounds__(symmetric_threads)
    symmetric_product_kernel(DeviceSpan<const float> tiles, DeviceMatrix<const float> x,
                             DeviceMatrix<float> out, PanelUpdate update) {
  constexpr int side = SymmetricTiles::side;
  constexpr int quads = panel_granule / 4;
  // The extra column spreads a transposed tile's stores over the banks.
  __shared__ float tile[side][side + 1];
  __shared__ Floats<4> operand[side][quads];

  const Index tile_row = blockIdx.x;
  const int row = static_cast<int>(threadIdx.x) / quads;
  const int quad = static_cast<int>(threadIdx.x) % quads;
  const Index col = Index{blockIdx.y} * panel_granule + 4 * quad;
  float sums[4] = {};
  for (Index tile_col = 0; tile_col * side < x.rows(); ++tile_col) {
    const bool mirrored = tile_col < tile_row;
    const float* source = &tiles[mirrored ? SymmetricTiles::tile_offset(tile_col, tile_row)
                                          : SymmetricTiles::tile_offset(tile_row, tile_col)];
#pragma unroll
    for (int step = 0; step < side * side / symmetric_threads; ++step) {
      const int i = step * symmetric_threads + static_cast<int>(threadIdx.x);
      tile[mirrored ? i % side : i / side][mirrored ? i / side : i % side] = source[i];
    }
    const Index rows_left = x.rows() - tile_col * side;
    const int depth = rows_left < side ? static_cast<int>(rows_left) : side;
    for (int i = 0; i < 4 && row < depth; ++i) {
      operand[row][quad].values[i] = x(tile_col * side + row, col + i);
    }
    __syncthreads();

    float tile_sums[4] = {};
#pragma unroll 8
    for (int k = 0; k < depth; ++k) {
      const Floats<4> values = operand[k][quad];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        tile_sums[i] += tile[row][k] * values.values[i];
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sums[i] += tile_sums[i];
    }
    __syncthreads();
  }

  if (tile_row * side + row < out.rows()) {
    RowUpdate(update, x, out, tile_row * side + row).store(col, 4, sums);
  }
}

/// A thread makes one element. Its neighbours share each entry and read a row of `x` together.
template <class Sum>
__global__ void binary_product_kernel(DeviceBinary a, DeviceMatrix<const float> x,
                                      DeviceMatrix<Sum> out) {
  const Index row = grid_thread_index() / out.cols();
  const Index col = grid_thread_index() % out.cols();
  if (row >= a.rows) {
    return;
  }
  Sum total = out(row, col);
  for (Index band = 0; band < a.bands(); ++band) {
    const auto entries = a.entries(band, row);
    const float* band_column = x.row(band * band_width) + col;
    float sum = 0;
#pragma unroll 8
    for (Index entry = 0; entry < entries.size(); ++entry) {
      sum += band_column[entries[entry] * x.stride()];
    }
    total += sum;
  }
  out(row, col) = total;
}

}  // namespace
}  // namespace cellwarp::gpu
