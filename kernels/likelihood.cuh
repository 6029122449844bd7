#pragma once

#include "backend/likelihood.hpp"
#include "backend/likelihood_terms.hpp"
#include "kernels/warp.cuh"

namespace cellwarp::gpu {
namespace {

constexpr int likelihood_threads = 128;
/// A lane keeps every channel of this many cells in registers.
constexpr int cells_per_lane = 8;
constexpr int cells_per_tile = cells_per_lane * warp_size;
static_assert(UnitTable::granule == warp_size);

/// Adds a run of warp-wide totals to consecutive sums. Each lane holds one total until the warp
/// has 32, so that the memory is touched once for them all.
class SumWriter {
 public:
  __device__ SumWriter(double* sums, bool overwrites) : sums_(sums), overwrites_(overwrites) {}

  template <class T>
  __device__ void add(T lane_part) {
    const T total = warp_sum(lane_part);
    if (lane_index() == held_) {
      total_ = total;
    }
    if (++held_ == warp_size) {
      flush();
    }
  }

  __device__ void flush() {
    if (lane_index() < held_) {
      sums_[lane_index()] = overwrites_ ? total_ : sums_[lane_index()] + total_;
    }
    sums_ += held_;
    held_ = 0;
  }

 private:
  double* sums_;
  bool overwrites_;
  int held_ = 0;
  double total_ = 0;
};

/// Spreads the entries from `entry` on that fall in a tile, and returns the first one beyond it.
__device__ Index scatter_counts(const DeviceSparse& counts, Index entry, Index row_end, Index start,
                                float* tile) {
  __syncwarp();
#pragma unroll
  for (int i = 0; i < cells_per_lane; ++i) {
    tile[i * warp_size + lane_index()] = 0;
  }
  __syncwarp();
  for (int taken = warp_size; taken == warp_size; entry += taken) {
    const Index mine = entry + lane_index();
    const Index place = mine < row_end ? counts.indices[mine] - start : cells_per_tile;
    if (place < cells_per_tile) {
      tile[place] = counts.values[mine];
    }
    taken = __popc(__ballot_sync(all_lanes, place < cells_per_tile));
  }
  __syncwarp();
  return entry;
}

/// A lane's cells of one row of the table, and 0 past the end of the unit.
__device__ __forceinline__ float lane_cell(const float* row, int i, int slabs) {
  return i < slabs ? __ldg(row + i * warp_size + lane_index()) : 0.0F;
}

/// A warp takes one request on one unit. Neighbouring warps share the unit, so its products come
/// from L1.
template <int channels>
__global__ void __launch_bounds__(likelihood_threads)
    likelihood_sums_kernel(UnitTable table, CountRequests requests,
                           DeviceMatrix<const float> coefficients, DeviceMatrix<double> sums) {
  constexpr bool has_counts = channels == count_channels;
  __shared__ float count_tiles[has_counts ? likelihood_threads * cells_per_lane : 1];
  const Index unit = grid_warp_index() / sums.rows();
  const Index request = grid_warp_index() % sums.rows();
  if (unit >= table.units()) {
    return;
  }
  const float* local = coefficients.row(request) + unit * table.dimensions;
  const Index row = has_counts ? requests.genes[request] * table.units() + unit : 0;
  const float size = has_counts ? requests.sizes[request] : 1;
  float* counts = count_tiles + (has_counts ? warp_index() * cells_per_tile : 0);
  Index entry = has_counts ? requests.counts.offsets[row] : 0;

  const Index unit_start = table.unit_starts[unit];
  const Index unit_end = table.unit_starts[unit + 1];
  for (Index start = unit_start; start < unit_end; start += cells_per_tile) {
    const int slabs = static_cast<int>(min(unit_end - start, Index{cells_per_tile}) / warp_size);
    float predictors[cells_per_lane];
#pragma unroll
    for (int i = 0; i < cells_per_lane; ++i) {
      const float offset =
          table.offsets.empty() ? 0.0F : lane_cell(table.offsets.data() + start, i, slabs);
      predictors[i] = local[0] + offset;
    }
    for (Index j = 1; j < table.dimensions; ++j) {
#pragma unroll
      for (int i = 0; i < cells_per_lane; ++i) {
        predictors[i] += local[j] * lane_cell(table.products.row(j) + start, i, slabs);
      }
    }
    if constexpr (has_counts) {
      entry =
          scatter_counts(requests.counts, entry, requests.counts.offsets[row + 1], start, counts);
    }

    float terms[channels * cells_per_lane];
#pragma unroll
    for (int i = 0; i < cells_per_lane; ++i) {
      const float count = has_counts ? counts[i * warp_size + lane_index()] : 0.0F;
      store_cell_terms<channels>(predictors[i], count, size, terms + i, cells_per_lane);
    }

    SumWriter writer(sums.row(request) + unit * table.channel_start(channels), start == unit_start);
#pragma unroll
    for (int channel = 0; channel < channels; ++channel) {
      for (int product = 0; product < table.widths[channel]; ++product) {
        float part = 0;
#pragma unroll
        for (int i = 0; i < cells_per_lane; ++i) {
          part += terms[channel * cells_per_lane + i] *
                  lane_cell(table.products.row(product) + start, i, slabs);
        }
        writer.add(part);
      }
    }
    writer.flush();
  }
}

}  // namespace
}  // namespace cellwarp::gpu
