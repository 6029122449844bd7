#pragma once

#include "backend/association.hpp"
#include "kernels/correlation_scan.cuh"

// The permutation test: what comes before and after the scores of correlation_scan.cuh.

namespace cellwarp::gpu {
namespace {

constexpr int summary_threads = 256;

/// Permuted phenotypes with the covariates projected out. Rows are padded to whole tiles.
struct PermutedResiduals {
  DeviceMatrix<float> values;
  /// Times `vector_scale`, and padded with zeros.
  DeviceMatrix<__half> rounded;
  DeviceSpan<float> lengths;
  /// Scratch: each row's products with the basis.
  DeviceMatrix<float> loadings;
};

/// Subtracts the loadings times the basis from a tile of rows, rounds them and measures them.
__device__ __forceinline__ void remove_loadings(DeviceMatrix<const float> basis, Index first_row,
                                                const PermutedResiduals& residuals) {
  const int last_donor = static_cast<int>(basis.cols()) - 1;
  float squares[tile_rows] = {};
  for (int first = lane_index(); first < residuals.rounded.cols(); first += tile_cols * warp_size) {
    float fitted[tile_rows][tile_cols] = {};
#pragma unroll 2
    for (int j = 0; j < basis.rows(); ++j) {
#pragma unroll
      for (int c = 0; c < tile_cols; ++c) {
        const float direction = basis(j, min(first + c * warp_size, last_donor));
#pragma unroll
        for (int r = 0; r < tile_rows; ++r) {
          fitted[r][c] += residuals.loadings(first_row + r, j) * direction;
        }
      }
    }
    // All loads come before any store, so that they overlap.
    float left[tile_rows][tile_cols];
#pragma unroll
    for (int k = 0; k < warp_size; ++k) {
      const int r = k / tile_cols;
      const int c = k % tile_cols;
      const int donor = first + c * warp_size;
      left[r][c] = donor <= last_donor ? residuals.values(first_row + r, donor) - fitted[r][c] : 0;
    }
#pragma unroll
    for (int k = 0; k < warp_size; ++k) {
      const int r = k / tile_cols;
      const int c = k % tile_cols;
      const int donor = first + c * warp_size;
      squares[r] += left[r][c] * left[r][c];
      if (donor < residuals.rounded.cols()) {
        residuals.values(first_row + r, donor) = left[r][c];
        residuals.rounded(first_row + r, donor) = __float2half(left[r][c] * vector_scale);
      }
    }
  }
#pragma unroll
  for (int r = 0; r < tile_rows; ++r) {
    const float total = warp_sum(squares[r]);
    if (lane_index() == 0) {
      const bool is_left = total > AssociationPrimitives::min_residual_share;
      residuals.lengths[first_row + r] = is_left ? sqrtf(total) : 0;
    }
  }
}

/// A warp for each tile of permutations.
__global__ void permute_and_project_kernel(DeviceSpan<const float> phenotype,
                                           DonorPermutations permutations,
                                           PermutedResiduals residuals) {
  const Index first_row = grid_warp_index() * tile_rows;
  const Index last_row = permutations.orders.rows() - 1;
  if (first_row > last_row) {
    return;
  }
  const auto permuted = [&](int r, int donor) {
    return phenotype[permutations.orders(min(first_row + r, last_row), donor)];
  };
  const DeviceMatrix<const float> basis = permutations.basis;
  for (int first = lane_index(); first < basis.cols(); first += tile_cols * warp_size) {
    float gathered[warp_size];
#pragma unroll
    for (int k = 0; k < warp_size; ++k) {
      const int donor = first + k % tile_cols * warp_size;
      gathered[k] = donor < basis.cols() ? permuted(k / tile_cols, donor) : 0;
    }
#pragma unroll
    for (int k = 0; k < warp_size; ++k) {
      const int donor = first + k % tile_cols * warp_size;
      if (donor < basis.cols()) {
        residuals.values(first_row + k / tile_cols, donor) = gathered[k];
      }
    }
  }

  // Each lane reads back only the donors that it wrote.
  const auto stored = [&](int r, int donor) { return residuals.values(first_row + r, donor); };
  for (Index first = 0; first < basis.rows(); first += tile_cols) {
    const float loading = tile_product(stored, basis.row_range(first, basis.rows() - first));
    if (const Index j = first + lane_index() % tile_cols; j < basis.rows()) {
      residuals.loadings(first_row + lane_index() / tile_cols, j) = loading;
    }
  }
  __syncwarp();
  remove_loadings(basis, first_row, residuals);
}

/// A few windows, which travel as a kernel's argument and so need no upload.
struct WindowList {
  static constexpr int capacity = 32;

  int count;
  int begins[capacity];
  int ends[capacity];
};

/// The scores of a run of permutations against a run of variants.
struct ScoreBlock {
  DeviceMatrix<const __half> values;
  Index first_permutation;
  int first_variant;
};

/// The first lane for which `holds` is true, or -1.
__device__ __forceinline__ int first_lane(bool holds) {
  return __ffs(static_cast<int>(__ballot_sync(all_lanes, holds))) - 1;
}

/// A warp for each permutation and window. The row with the largest bound is made exact first, and
/// the others only while their bounds exceed the best exact value.
__global__ void raise_maxima_kernel(ScannedVariants variants, PermutedResiduals residuals,
                                    ScoreBlock scores, WindowList windows,
                                    DeviceMatrix<float> maxima) {
  const Index score_row = grid_warp_index() / windows.count;
  const Index window = grid_warp_index() % windows.count;
  if (score_row >= scores.values.rows()) {
    return;
  }
  const Index permutation = scores.first_permutation + score_row;
  const float length = residuals.lengths[permutation];
  const int begin = windows.begins[window];
  const int end = windows.ends[window];
  if (length == 0 || begin == end) {
    return;
  }
  const __half* own_scores = scores.values.row(score_row);
  const auto bound = [&](int row) {
    return variants.bound(row, own_scores[row - scores.first_variant], length);
  };
  const float* vector = residuals.values.row(permutation);

  float top = 0;
  float runner_up = 0;
  int top_row = begin;
#pragma unroll 8
  for (int row = begin + lane_index(); row < end; row += warp_size) {
    const float value = bound(row);
    runner_up = fmaxf(runner_up, fminf(top, value));
    top_row = value > top ? row : top_row;
    top = fmaxf(top, value);
  }

  float largest = 0;
  const auto refine = [&](float candidate, int row) {
    for (float best = warp_max(candidate); best > largest; best = warp_max(candidate)) {
      const int lane = first_lane(candidate == best);
      largest = fmaxf(largest, variants.exact(__shfl_sync(all_lanes, row, lane), vector));
      candidate = lane == lane_index() ? 0 : candidate;
    }
  };
  refine(top, top_row);
  // Where a lane has a second candidate, the warp goes through all of that lane's rows.
  for (int lane = first_lane(runner_up > largest); lane >= 0;
       lane = first_lane(runner_up > largest && lane_index() > lane)) {
    for (int first = begin + lane; first < end; first += warp_size * warp_size) {
      const int row = first + lane_index() * warp_size;
      refine(row < end ? bound(row) : 0, row);
    }
  }
  if (lane_index() == 0) {
    const float correlation = largest / length;
    maxima(window, permutation) = fmaxf(maxima(window, permutation), correlation * correlation);
  }
}

/// A block for each gene. All its threads get the same sums, so they run the solver in step.
__global__ void __launch_bounds__(summary_threads, 1)
    summarise_null_kernel(DeviceMatrix<const float> maxima, double df,
                          DeviceSpan<const double> observed_r2, DeviceSpan<NullSummary> summaries) {
  __shared__ double per_warp[summary_threads / warp_size];
  const Index gene = blockIdx.x;
  const float* row = maxima.row(gene);
  const Index count = maxima.cols();

  const auto means_at = [&](double trial_df) {
    const stats::CorrelationNull null(trial_df);
    stats::TailSums own;
    for (Index i = threadIdx.x; i < count; i += summary_threads) {
      own.add(null.log_tails(stats::bounded_odds(row[i])), 1 / static_cast<double>(count));
    }
    return stats::TailSums{block_sum(own.p, per_warp), block_sum(own.p_squared, per_warp),
                           block_sum(own.log_p, per_warp), block_sum(own.log_rest, per_warp)};
  };
  const stats::BetaNull beta = stats::fit_beta_null(df, means_at);

  double exceedances = 0;
  double largest = 0;
  for (Index i = threadIdx.x; i < count; i += summary_threads) {
    exceedances += stats::reaches(row[i], observed_r2[gene]) ? 1 : 0;
    largest = fmax(largest, static_cast<double>(row[i]));
  }
  exceedances = block_sum(exceedances, per_warp);
  largest = block_reduce(largest, per_warp, [](double a, double b) { return fmax(a, b); });
  if (threadIdx.x == 0) {
    summaries[gene] = {beta, static_cast<Index>(exceedances), largest};
  }
}

}  // namespace
}  // namespace cellwarp::gpu
