#pragma once

#include <cmath>

#include "backend/count_regression.hpp"
#include "kernels/warp.cuh"

namespace cellwarp::gpu {
namespace {

CELLWARP_HOST_DEVICE double select(bool condition, double yes, double no) {
  return condition ? yes : no;
}

CELLWARP_HOST_DEVICE bool any(bool condition) {
  return condition;
}

#include "backend/count_fitter-inl.hpp"

using ThreadFitter = CountFitter<double, float>;

/// One thread for each of the rows from `first` on. A thread's workspace is a column of
/// `workspace`, so that a warp reads and writes whole lines of it.
__global__ void fit_count_regressions(CountRegressions regressions, CountFitOptions options,
                                      Index first, DeviceMatrix<double> workspace,
                                      DeviceMatrix<double> coefficients,
                                      DeviceSpan<CountFit> fits) {
  const Index thread = grid_thread_index();
  if (thread >= workspace.cols()) {
    return;
  }
  const Index row = first + thread;
  const Index offset_row = regressions.log_offsets.rows() == 1 ? 0 : row;
  const ThreadFitter fitter(regressions.design, regressions.counts.row(row),
                            regressions.log_offsets.row(offset_row), regressions.dispersions[row],
                            workspace.data() + thread, workspace.stride());
  for (Index column = 0; options.warm_start && column < coefficients.cols(); ++column) {
    fitter.coefficient(column) = coefficients(row, column);
  }
  const ThreadFitter::Result result = fitter.fit(options);
  for (Index column = 0; column < coefficients.cols(); ++column) {
    coefficients(row, column) = fitter.coefficient(column);
  }
  fits[row] = {result.deviance, result.log_likelihood, result.log_determinant,
               result.residual_degrees, result.unfinished == 0};
}

}  // namespace
}  // namespace cellwarp::gpu
