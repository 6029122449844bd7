#include "backend/dense.hpp"

#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/libraries.hpp"

namespace cellwarp::gpu {
namespace {

class CudaDense final : public DensePrimitives {
 public:
  explicit CudaDense(CudaBackend& backend) : backend_(backend) {}

  void multiply(DeviceMatrix<const float> a, DeviceMatrix<const float> b, DeviceMatrix<float> c,
                const ProductForm& form) override {
    backend_.libraries().multiply(a, b, c, form);
  }
  void multiply(DeviceMatrix<const double> a, DeviceMatrix<const double> b, DeviceMatrix<double> c,
                const ProductForm& form) override {
    backend_.libraries().multiply(a, b, c, form);
  }

 private:
  CudaBackend& backend_;
};

}  // namespace

void provide_dense(CudaBackend& backend) {
  backend.provide<DensePrimitives>(std::make_unique<CudaDense>(backend));
}

}  // namespace cellwarp::gpu
