#pragma once

#include "backend/dense.hpp"

struct __half;
struct cublasContext;
struct cusparseContext;

namespace cellwarp::gpu {

class CudaBackend;

/// Every cuBLAS and cuSPARSE call, in terms of row-major views. Each library starts on first use,
/// because that takes longer than a small analysis.
class Libraries {
 public:
  explicit Libraries(CudaBackend& backend) : backend_(backend) {}
  ~Libraries();
  Libraries(const Libraries&) = delete;
  Libraries& operator=(const Libraries&) = delete;

  /// T is float or double.
  template <class T>
  void multiply(DeviceMatrix<const T> a, DeviceMatrix<const T> b, DeviceMatrix<T> c,
                const ProductForm& form);

  /// c = a * b' on tensor cores, with float32 sums. Its bits may depend on the shapes.
  void multiply_halves(DeviceMatrix<const __half> a, DeviceMatrix<const __half> b,
                       DeviceMatrix<__half> c);

  /// c = a * b. cuSPARSE wants offsets and indices of one width, so `offsets` repeats those of `a`.
  void multiply(const DeviceSparse& a, DeviceSpan<const std::int32_t> offsets,
                DeviceMatrix<const float> b, DeviceMatrix<float> c);

 private:
  cublasContext* cublas();
  cusparseContext* cusparse();

  CudaBackend& backend_;
  cublasContext* cublas_ = nullptr;
  cusparseContext* cusparse_ = nullptr;
};

}  // namespace cellwarp::gpu
