#include "backend/cuda/launch.cuh"
#include "backend/likelihood.hpp"
#include "kernels/likelihood.cuh"

namespace cellwarp::gpu {
namespace {

LaunchShape shape_for(Index warps) {
  return {.blocks = ceil_div(warps * warp_size, likelihood_threads), .threads = likelihood_threads};
}

class CudaLikelihood final : public LikelihoodPrimitives {
 public:
  explicit CudaLikelihood(CudaBackend& backend) : backend_(backend) {}

  void logistic_sums(const UnitTable& cells, DeviceMatrix<const float> coefficients,
                     DeviceMatrix<double> sums) override {
    launch(backend_, "logistic_sums", likelihood_sums_kernel<logistic_channels>,
           shape_for(sums.rows() * cells.units()), cells, CountRequests{}, coefficients, sums);
  }

  void count_sums(const UnitTable& cells, const CountRequests& requests,
                  DeviceMatrix<const float> coefficients, DeviceMatrix<double> sums) override {
    launch(backend_, "count_sums", likelihood_sums_kernel<count_channels>,
           shape_for(sums.rows() * cells.units()), cells, requests, coefficients, sums);
  }

  Index preferred_batch() const override { return 2048; }

 private:
  CudaBackend& backend_;
};

}  // namespace

void provide_likelihood(CudaBackend& backend) {
  backend.provide<LikelihoodPrimitives>(std::make_unique<CudaLikelihood>(backend));
}

}  // namespace cellwarp::gpu
