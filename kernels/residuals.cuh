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

/// Writes the entries of `count` genes from `first_gene` into the columns of a zeroed matrix.
/// Threads stride over entries, because one gene may have a thousand times more than another.
__global__ void scatter_genes(DeviceSparse genes, Index first_gene, Index count,
                              DeviceSpan<const std::int32_t> row_of_cell,
                              DeviceMatrix<float> values) {
  const Index* offsets = genes.offsets.data() + first_gene;
  const Index stride = Index{gridDim.x} * blockDim.x;
  Index gene = 0;
  for (Index entry = offsets[0] + grid_thread_index(); entry < offsets[count]; entry += stride) {
    while (offsets[gene + 1] <= entry) {
      ++gene;
    }
    values(row_of_cell[genes.indices[entry]], gene) = genes.values[entry];
  }
}

constexpr Index standardized_cells = 16;

template <NullModel model>
__global__ void standardize(DeviceSpan<const GeneFit> fits, ResidualRows rows,
                            DeviceMatrix<float> values) {
  const Index col = thread_column();
  if (col >= fits.size()) {
    return;
  }
  const GeneFit fit = fits[col];
  const Index first = blockIdx.x * standardized_cells;
  // Loading the whole run before any store keeps its loads in flight together.
  float held[standardized_cells];
#pragma unroll
  for (Index i = 0; i < standardized_cells; ++i) {
    held[i] = first + i < values.rows() ? values(rows.row_of_cell[first + i], col) : 0;
  }
#pragma unroll
  for (Index i = 0; i < standardized_cells; ++i) {
    if (first + i < values.rows()) {
      values(rows.row_of_cell[first + i], col) = residual<model>(
          held[i], rows.predictors[first + i], fit.intercept, fit.slope, fit.dispersion, fit.scale);
    }
  }
}

/// Terms of the basis that are summed in registers at once; the default projection has six.
constexpr int held_terms = 6;

/// Leaves each run's part of Q'y, and of the sum of degree times y^2.
__global__ void regress_runs(DeviceMatrix<const float> residuals, AutocorrelationDesign design,
                             Parts coefficients, Parts degree_squares) {
  const Index col = thread_column();
  if (col >= residuals.cols()) {
    return;
  }
  const RowRun run = design.runs[blockIdx.x];
  const Index rank = design.basis.cols();
  for (Index first_term = 0; first_term < rank; first_term += held_terms) {
    float sums[held_terms] = {};
    float squares = 0;
#pragma unroll 4
    for (Index row = run.first; row < run.end; ++row) {
      const float y = residuals(row, col);
      squares += design.degrees[row] * y * y;
#pragma unroll
      for (int i = 0; i < held_terms; ++i) {
        sums[i] += first_term + i < rank ? design.basis(row, first_term + i) * y : 0;
      }
    }
    degree_squares(blockIdx.x, 0, col) = squares;
#pragma unroll
    for (int i = 0; i < held_terms; ++i) {
      if (first_term + i < rank) {
        coefficients(blockIdx.x, first_term + i, col) = sums[i];
      }
    }
  }
}

constexpr Index edge_run_nodes = 32;

/// Leaves parts of y'Sy / 2. Blocks start in the graph's order and cover the same 128 columns until
/// the graph ends, so those running together find their neighbours' rows in the L2 cache.
__global__ void sum_edges(DeviceMatrix<const float> residuals, DeviceSparse edges,
                          DeviceSpan<const std::int32_t> owners, Parts parts) {
  const Index col = thread_column();
  if (col >= residuals.cols()) {
    return;
  }
  const Index first = blockIdx.x * edge_run_nodes;
  const Index end = first + edge_run_nodes < edges.rows ? first + edge_run_nodes : edges.rows;
  float total = 0;
  for (Index node = first; node < end; ++node) {
    float around = 0;
    const Index stop = edges.offsets[node + 1];
#pragma unroll 4
    for (Index edge = edges.offsets[node]; edge < stop; ++edge) {
      around += edges.values[edge] * residuals(edges.indices[edge], col);
    }
    total += around * residuals(owners[node], col);
  }
  parts(blockIdx.x, 0, col) = total;
}

/// Leaves each run's sums of the powers of r. With one group it also leaves parts of
/// (y + r)' S Q Q' y, and with more it replaces y by r.
__global__ void project_runs(DeviceMatrix<float> residuals, AutocorrelationDesign design,
                             DeviceMatrix<const float> coefficients, Parts powers, Parts removed) {
  const Index col = thread_column();
  if (col >= residuals.cols()) {
    return;
  }
  const RowRun run = design.runs[blockIdx.x];
  const Index rank = design.basis.cols();
  const bool one_group = design.groups() == 1;
  float squares = 0;
  float cubes = 0;
  float fourths = 0;
  float removed_here = 0;
  for (Index row = run.first; row < run.end; ++row) {
    const float y = residuals(row, col);
    float fitted = 0;
    float smoothed = 0;
    for (Index term = 0; term < rank; ++term) {
      const float coefficient = coefficients(run.group * rank + term, col);
      fitted += design.basis(row, term) * coefficient;
      smoothed += one_group ? design.smoothed_basis(row, term) * coefficient : 0;
    }
    const float r = y - fitted;
    const float square = r * r;
    squares += square;
    cubes += square * r;
    fourths += square * square;
    removed_here += (y + r) * smoothed;
    if (!one_group) {
      residuals(row, col) = r;
    }
  }
  powers(blockIdx.x, 0, col) = squares;
  powers(blockIdx.x, 1, col) = cubes;
  powers(blockIdx.x, 2, col) = fourths;
  removed(blockIdx.x, 0, col) = removed_here;
}

/// Turns the row of projected edges from what the projection removed into what it left.
__global__ void subtract_removed(DeviceMatrix<double> sums) {
  const Index col = grid_thread_index();
  if (col < sums.cols()) {
    double& projected = sums(SumRows::projected_edges, col);
    projected = sums(SumRows::edges, col) - projected / 2;
  }
}

}  // namespace
}  // namespace cellwarp::gpu
