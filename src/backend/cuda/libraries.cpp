#include "backend/cuda/libraries.hpp"

#include <cublas_v2.h>

#include <algorithm>
#include <string>

#include "backend/cuda/cuda_backend.hpp"
#include "cellwarp/errors.hpp"

namespace cellwarp::gpu {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw DeviceError(std::string(call) + " failed: " + cublasGetStatusString(status));
  }
}

cublasOperation_t operation(bool transpose) {
  return transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/// cuBLAS rejects a leading dimension of 0, even for an empty matrix.
Index leading_dimension(Index stride) {
  return std::max<Index>(stride, 1);
}

auto gemm_for(float /*type*/) {
  return cublasSgemm_64;
}

auto gemm_for(double /*type*/) {
  return cublasDgemm_64;
}

}  // namespace

Libraries::~Libraries() {
  if (cublas_ != nullptr) {
    cublasDestroy(cublas_);
  }
}

cublasContext* Libraries::cublas() {
  cudaStream_t stream = backend_.stream();
  if (cublas_ == nullptr) {
    // The default math mode keeps float32 products in float32; TF32 would need asking for.
    check(cublasCreate(&cublas_), "cublasCreate");
    check(cublasSetStream(cublas_, stream), "cublasSetStream");
  }
  return cublas_;
}

template <class T>
void Libraries::multiply(DeviceMatrix<const T> a, DeviceMatrix<const T> b, DeviceMatrix<T> c,
                         const ProductForm& form) {
  const Index depth = product_depth(a, b, c, form);
  if (c.empty()) {
    return;
  }
  const auto scale = static_cast<T>(form.scale);
  const auto keep = static_cast<T>(form.keep);
  // cuBLAS is column-major, so it sees each matrix transposed, and computes c' = op(b)' op(a)'.
  check(gemm_for(T{})(cublas(), operation(form.transpose_b), operation(form.transpose_a), c.cols(),
                      c.rows(), depth, &scale, b.data(), leading_dimension(b.stride()), a.data(),
                      leading_dimension(a.stride()), &keep, c.data(), c.stride()),
        "cuBLAS gemm");
}

template void Libraries::multiply(DeviceMatrix<const float>, DeviceMatrix<const float>,
                                  DeviceMatrix<float>, const ProductForm&);
template void Libraries::multiply(DeviceMatrix<const double>, DeviceMatrix<const double>,
                                  DeviceMatrix<double>, const ProductForm&);

}  // namespace cellwarp::gpu
