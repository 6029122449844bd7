#pragma once

#include "backend/association.hpp"
#include "kernels/warp.cuh"

// What comes before and after the scan of correlation_scan.cuh.

namespace cellwarp::gpu {
namespace {

constexpr int summary_threads = 256;

/// A warp for each permutation.
__global__ void permute_kernel(DeviceSpan<const float> values,
                               DeviceMatrix<const DonorIndex> permutations,
                               DeviceMatrix<float> permuted) {
  const Index row = grid_warp_index();
  if (row >= permuted.rows()) {
    return;
  }
  for (Index donor = lane_index(); donor < permuted.cols(); donor += warp_size) {
    permuted(row, donor) = values[permutations(row, donor)];
  }
}

/// A thread for each window and permutation. `largest` holds the bits of |r| for each stretch.
__global__ void raise_window_maxima_kernel(DeviceMatrix<const unsigned> largest,
                                           DeviceSpan<const VariantRange> runs,
                                           DeviceMatrix<float> maxima) {
  const Index window = grid_thread_index() / maxima.cols();
  const Index permutation = grid_thread_index() % maxima.cols();
  if (window >= runs.size()) {
    return;
  }
  float top = 0;
  for (Index stretch = runs[window].begin; stretch < runs[window].end; ++stretch) {
    top = fmaxf(top, __uint_as_float(largest(stretch, permutation)));
  }
  maxima(window, permutation) = fmaxf(maxima(window, permutation), top * top);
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
