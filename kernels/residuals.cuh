#pragma once

#include "backend/residuals.hpp"
#include "kernels/column_parts.cuh"

namespace cellwarp::gpu {
namespace {

constexpr int fit_threads = 256;

/// A block for each gene.
__global__ void __launch_bounds__(fit_threads)
    fit_genes(DeviceSparse genes, FitDesign design, DeviceSpan<GeneFit> fits) {
  __shared__ std::int32_t detections[max_depth_bins];
  __shared__ double per_warp[fit_threads / warp_size];
  if (threadIdx.x < max_depth_bins) {
    detections[threadIdx.x] = 0;
  }
  __syncthreads();

  const Index first = genes.offsets[blockIdx.x];
  const Index end = genes.offsets[blockIdx.x + 1];
  GeneSums sums{.entries = end - first};
#pragma unroll 4
  for (Index entry = first + threadIdx.x; entry < end; entry += fit_threads) {
    const float value = genes.values[entry];
    const std::int32_t cell = genes.indices[entry];
    sums.values += value;
    sums.squares += static_cast<double>(value) * value;
    sums.products += value * design.predictors[cell];
    sums.unlike_first += value != genes.values[first] ? 1 : 0;
    sums.negative += value < 0 ? 1 : 0;
    sums.fractional += value != std::rint(value) ? 1 : 0;
    if (design.summary.model == NullModel::bernoulli) {
      atomicAdd(&detections[design.bins[cell]], 1);
    }
  }

  sums.values = block_sum(sums.values, per_warp);
  sums.squares = block_sum(sums.squares, per_warp);
  sums.products = block_sum(sums.products, per_warp);
  sums.unlike_first = __syncthreads_count(sums.unlike_first > 0);
  sums.negative = __syncthreads_count(sums.negative > 0);
  sums.fractional = __syncthreads_count(sums.fractional > 0);
  if (threadIdx.x == 0) {
    fits[blockIdx.x] = fit_gene(sums, detections, design.summary);
  }
}

/// Reads one gene's value in each of consecutive cells.
class GeneReader {
 public:
  /// A gene beyond the last is all zeros.
  __device__ GeneReader(const DeviceSparse& genes, Index gene, Index first_cell)
      : cells_(genes.indices.data()), values_(genes.values.data()) {
    if (gene < genes.rows) {
      entry_ = genes.offsets[gene];
      end_ = genes.offsets[gene + 1];
    }
    for (Index high = end_; entry_ < high;) {
      const Index middle = (entry_ + high) / 2;
      if (cells_[middle] < first_cell) {
        entry_ = middle + 1;
      } else {
        high = middle;
      }
    }
    load_entry();
  }

  __device__ __forceinline__ float value_in(std::int32_t cell) {
    if (cell != next_cell_) {
      return 0;
    }
    const float value = next_value_;
    ++entry_;
    load_entry();
    return value;
  }

 private:
  __device__ __forceinline__ void load_entry() {
    next_cell_ = entry_ < end_ ? __ldg(cells_ + entry_) : -1;
    next_value_ = entry_ < end_ ? __ldg(values_ + entry_) : 0;
  }

  const std::int32_t* cells_;
  const float* values_;
  Index entry_ = 0;
  Index end_ = 0;
  std::int32_t next_cell_;
  float next_value_;
};

constexpr Index expanded_cells = 256;

/// Writes each residual once, straight from the sparse counts. Columns beyond the genes become 0.
template <NullModel model>
__global__ void expand_genes(DeviceSparse genes, DeviceSpan<const GeneFit> fits, ResidualRows rows,
                             DeviceMatrix<float> residuals) {
  const Index col = thread_column();
  if (col >= residuals.cols()) {
    return;
  }
  const GeneFit fit = col < genes.rows ? fits[col] : GeneFit{};
  const Index first = blockIdx.x * expanded_cells;
  const auto end = static_cast<std::int32_t>(min(first + expanded_cells, residuals.rows()));
  GeneReader reader(genes, col, first);
#pragma unroll 4
  for (auto cell = static_cast<std::int32_t>(first); cell < end; ++cell) {
    residuals(__ldg(&rows.row_of_cell[cell]), col) =
        residual<model>(reader.value_in(cell), __ldg(&rows.predictors[cell]), fit.intercept,
                        fit.slope, fit.dispersion, fit.scale);
  }
}

}  // namespace
}  // namespace cellwarp::gpu
