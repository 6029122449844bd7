#pragma once

#include "backend/residuals.hpp"
#include "kernels/column_parts.cuh"
#include "kernels/floats.cuh"

// The sums of `SumRows` over a panel of residuals, whose columns are a multiple of 32. A thread
// takes four consecutive genes, so that each load of an index, weight or basis value serves four.

namespace cellwarp::gpu {
namespace {

constexpr int thread_genes = 4;
using Quad = Floats<thread_genes>;

__device__ __forceinline__ Quad load_quad(DeviceMatrix<const float> matrix, Index row, Index col) {
  return load_floats<thread_genes>(&matrix(row, col));
}

__device__ __forceinline__ void store_quad(float& first, const Quad& quad) {
  *reinterpret_cast<Quad*>(&first) = quad;
}

__device__ __forceinline__ Quad operator*(Quad a, const Quad& b) {
#pragma unroll
  for (int i = 0; i < thread_genes; ++i) {
    a.values[i] *= b.values[i];
  }
  return a;
}

__device__ __forceinline__ void add_scaled(Quad& sum, float weight, const Quad& term) {
#pragma unroll
  for (int i = 0; i < thread_genes; ++i) {
    sum.values[i] += weight * term.values[i];
  }
}

__device__ __forceinline__ void operator+=(Quad& sum, const Quad& term) {
  add_scaled(sum, 1, term);
}

/// Terms of the basis that are summed in registers at once; the default projection has six.
constexpr int held_terms = 6;

/// Leaves each run's part of Q'y, and of the sum of degree times y^2.
__global__ void regress_runs(DeviceMatrix<const float> residuals, AutocorrelationDesign design,
                             Parts coefficients, Parts degree_squares) {
  const Index col = thread_column() * thread_genes;
  if (col >= residuals.cols()) {
    return;
  }
  const RowRun run = design.runs[blockIdx.x];
  const Index rank = design.basis.cols();
  for (Index first_term = 0; first_term < rank; first_term += held_terms) {
    Quad sums[held_terms] = {};
    Quad squares = {};
#pragma unroll 4
    for (Index row = run.first; row < run.end; ++row) {
      const Quad y = load_quad(residuals, row, col);
      add_scaled(squares, design.degrees[row], y * y);
#pragma unroll
      for (int i = 0; i < held_terms; ++i) {
        add_scaled(sums[i], first_term + i < rank ? design.basis(row, first_term + i) : 0, y);
      }
    }
    store_quad(degree_squares(blockIdx.x, 0, col), squares);
#pragma unroll
    for (int i = 0; i < held_terms; ++i) {
      if (first_term + i < rank) {
        store_quad(coefficients(blockIdx.x, first_term + i, col), sums[i]);
      }
    }
  }
}

constexpr Index warp_nodes = 16;
/// The lanes that read one row of a strip, which is one cache line.
constexpr int strip_lanes = 8;

/// Leaves a part of y'Sy / 2 for each warp's nodes. Groups of lanes take turns on a node's edges.
/// Blocks start in the graph's order and keep to one narrow strip of columns until the graph ends,
/// so those running together find their neighbours' rows in the L2 cache.
__global__ void sum_edges(DeviceMatrix<const float> residuals, DeviceSparse edges,
                          DeviceSpan<const std::int32_t> owners, Parts parts) {
  constexpr int groups = warp_size / strip_lanes;
  const Index first = grid_warp_index() * warp_nodes;
  if (first >= edges.rows) {
    return;
  }
  const Index col = (Index{blockIdx.y} * strip_lanes + lane_index() % strip_lanes) * thread_genes;
  const int group = lane_index() / strip_lanes;
  const Index end = min(first + warp_nodes, edges.rows);
  Quad total = {};
  for (Index node = first; node < end; ++node) {
    const Quad own = load_quad(residuals, owners[node], col);
    const Index stop = edges.offsets[node + 1];
    Quad around = {};
#pragma unroll 4
    for (Index edge = edges.offsets[node] + group; edge < stop; edge += groups) {
      add_scaled(around, edges.values[edge], load_quad(residuals, edges.indices[edge], col));
    }
    total += around * own;
  }
#pragma unroll
  for (float& value : total.values) {
    for (int distance = strip_lanes; distance < warp_size; distance *= 2) {
      value += __shfl_xor_sync(all_lanes, value, distance);
    }
  }
  if (group == 0) {
    store_quad(parts(grid_warp_index(), 0, col), total);
  }
}

/// Leaves each run's sums of the powers of r. With one group it also leaves parts of
/// (y + r)' S Q Q' y, and with more it replaces y by r.
template <bool one_group>
__global__ void project_runs(DeviceMatrix<float> residuals, AutocorrelationDesign design,
                             DeviceMatrix<const float> coefficients, Parts powers, Parts removed) {
  const Index col = thread_column() * thread_genes;
  if (col >= residuals.cols()) {
    return;
  }
  const RowRun run = design.runs[blockIdx.x];
  const auto rank = static_cast<int>(design.basis.cols());
  Quad squares = {};
  Quad cubes = {};
  Quad fourths = {};
  Quad removed_here = {};
  for (Index row = run.first; row < run.end; ++row) {
    const Quad y = load_quad(residuals, row, col);
    Quad fitted = {};
    Quad smoothed = {};
#pragma unroll 3
    for (int term = 0; term < rank; ++term) {
      const Quad coefficient = load_quad(coefficients, Index{run.group} * rank + term, col);
      add_scaled(fitted, design.basis(row, term), coefficient);
      if constexpr (one_group) {
        add_scaled(smoothed, design.smoothed_basis(row, term), coefficient);
      }
    }
    Quad r = y;
    add_scaled(r, -1, fitted);
    const Quad square = r * r;
    squares += square;
    cubes += square * r;
    fourths += square * square;
    if constexpr (one_group) {
      r += y;
      removed_here += r * smoothed;
    } else {
      store_quad(residuals(row, col), r);
    }
  }
  store_quad(powers(blockIdx.x, 0, col), squares);
  store_quad(powers(blockIdx.x, 1, col), cubes);
  store_quad(powers(blockIdx.x, 2, col), fourths);
  store_quad(removed(blockIdx.x, 0, col), removed_here);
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
