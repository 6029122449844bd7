#include <algorithm>

#include "backend/cuda/column_parts.cuh"
#include "backend/cuda/libraries.hpp"
#include "backend/dense.hpp"
#include "kernels/thin_product.cuh"

namespace cellwarp::gpu {
namespace {

// A thin product moves more than it computes, so a plain kernel is fast enough. It saves the start
// of cuBLAS, which takes far longer than the product, and adds up a long depth in float64.
constexpr Index max_short_side = 128;
constexpr Index min_long_side = 1024;

class CudaDense final : public DensePrimitives {
 public:
  explicit CudaDense(CudaBackend& backend) : backend_(backend) {}

  void multiply(DeviceMatrix<const float> a, DeviceMatrix<const float> b, DeviceMatrix<float> c,
                const ProductForm& form) override {
    const Index depth = product_depth(a, b, c, form);
    const auto is_thin = [&](Index long_side, Index short_side) {
      return long_side >= min_long_side && std::max(short_side, c.cols()) <= max_short_side;
    };
    const ThinOperand left = {a, !form.transpose_a};
    const ThinOperand right = {b, form.transpose_b};
    if (is_thin(c.rows(), depth)) {
      multiply_slices(left, right, depth, 1,
                      {c, c.rows(), static_cast<float>(form.scale), static_cast<float>(form.keep)});
    } else if (is_thin(depth, c.rows()) && form.scale == 1 && form.keep == 0) {
      constexpr Index max_slices = 1024;
      const Index slices = std::min(max_slices, depth / min_long_side);
      const PartSums sums(backend_, slices, c.rows(), c.cols());
      const DeviceMatrix<float> parts(sums.parts().data, slices * c.rows(), c.cols(), c.cols());
      multiply_slices(left, right, depth, slices, {parts, c.rows()});
      sums.add_into(c);
    } else {
      backend_.libraries().multiply(a, b, c, form);
    }
  }

  void multiply(DeviceMatrix<const double> a, DeviceMatrix<const double> b, DeviceMatrix<double> c,
                const ProductForm& form) override {
    backend_.libraries().multiply(a, b, c, form);
  }

 private:
  void multiply_slices(const ThinOperand& a, const ThinOperand& b, Index depth, Index slices,
                       const ThinResult& result) {
    const LaunchShape shape = {
        .blocks = ceil_div(result.rows, thin_side) * ceil_div(result.out.cols(), thin_side),
        .threads = thin_threads,
        .block_rows = slices};
    launch(backend_, "thin_product", thin_product_kernel, shape, a, b, depth,
           ceil_div(depth, slices), result);
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_dense(CudaBackend& backend) {
  backend.provide<DensePrimitives>(std::make_unique<CudaDense>(backend));
}

}  // namespace cellwarp::gpu
