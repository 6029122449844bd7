#include <algorithm>

#include "backend/buffer.hpp"
#include "backend/count_regression.hpp"
#include "backend/cuda/launch.cuh"
#include "kernels/count_regression.cuh"

namespace cellwarp::gpu {
namespace {

constexpr Index max_workspace_numbers = Index{1} << 25;
/// Small blocks spread a few thousand rows over all multiprocessors.
constexpr int threads_per_block = 64;

class CudaCountRegression final : public CountRegressionPrimitives {
 public:
  explicit CudaCountRegression(CudaBackend& backend) : backend_(backend) {}

  void fit(const CountRegressions& regressions, const CountFitOptions& options,
           DeviceMatrix<double> coefficients, DeviceSpan<CountFit> fits) override {
    check_shapes(regressions, coefficients, fits);
    const Index per_row = std::max<Index>(1, ThreadFitter::workspace_size(coefficients.cols()));
    const Index batch =
        round_up(std::min(fits.size(), ceil_div(max_workspace_numbers, per_row)), warp_size);
    const DeviceBuffer<double> workspace(backend_, per_row, batch);
    for (Index first = 0; first < fits.size(); first += batch) {
      const Index rows = std::min(batch, fits.size() - first);
      launch(backend_, "fit_count_regressions", fit_count_regressions,
             {.blocks = ceil_div(rows, threads_per_block), .threads = threads_per_block},
             regressions, options, first, workspace.matrix().col_range(0, rows), coefficients,
             fits);
    }
  }

 private:
  CudaBackend& backend_;
};

}  // namespace

void provide_count_regression(CudaBackend& backend) {
  backend.provide<CountRegressionPrimitives>(std::make_unique<CudaCountRegression>(backend));
}

}  // namespace cellwarp::gpu
