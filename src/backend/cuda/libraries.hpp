#pragma once

#include "backend/dense.hpp"

struct cublasContext;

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

 private:
  cublasContext* cublas();

  CudaBackend& backend_;
  cublasContext* cublas_ = nullptr;
};

}  // namespace cellwarp::gpu
