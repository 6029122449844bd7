#include "backend/cpu/blas.hpp"

#include <cblas.h>
#include <omp.h>

#include <algorithm>
#include <mutex>

namespace cellwarp::cpu {
namespace {

/// Keeps a call on its own thread, whichever build of OpenBLAS the process has loaded. OpenBLAS's
/// threads would fight ours, and would make sums depend on their number.
class SingleThreadedBlas {
 public:
  SingleThreadedBlas() {
    static std::once_flag configured;
    std::call_once(configured, openblas_set_num_threads, 1);
    // The OpenMP build follows this setting of the calling thread.
    omp_set_num_threads(1);
    if (openblas_get_parallel() == OPENBLAS_SEQUENTIAL) {
      static std::mutex unguarded_buffers;
      one_caller_ = std::unique_lock(unguarded_buffers);
    }
  }
  ~SingleThreadedBlas() { omp_set_num_threads(previous_threads_); }

 private:
  int previous_threads_ = omp_get_max_threads();
  std::unique_lock<std::mutex> one_caller_;
};

CBLAS_TRANSPOSE operation(bool transpose) {
  return transpose ? CblasTrans : CblasNoTrans;
}

/// BLAS rejects a leading dimension of 0, even for an empty matrix.
blasint leading_dimension(Index stride) {
  return static_cast<blasint>(std::max<Index>(stride, 1));
}

template <class T, class Gemm>
void call_gemm(Gemm gemm, DeviceMatrix<const T> a, DeviceMatrix<const T> b, DeviceMatrix<T> c,
               const ProductForm& form) {
  const SingleThreadedBlas single_threaded;
  const auto depth = static_cast<blasint>(product_depth(a, b, c, form));
  gemm(CblasRowMajor, operation(form.transpose_a), operation(form.transpose_b),
       static_cast<blasint>(c.rows()), static_cast<blasint>(c.cols()), depth,
       static_cast<T>(form.scale), a.data(), leading_dimension(a.stride()), b.data(),
       leading_dimension(b.stride()), static_cast<T>(form.keep), c.data(),
       leading_dimension(c.stride()));
}

}  // namespace

void multiply_tile(DeviceMatrix<const float> a, DeviceMatrix<const float> b, DeviceMatrix<float> c,
                   const ProductForm& form) {
  call_gemm(cblas_sgemm, a, b, c, form);
}

void multiply_tile(DeviceMatrix<const double> a, DeviceMatrix<const double> b,
                   DeviceMatrix<double> c, const ProductForm& form) {
  call_gemm(cblas_dgemm, a, b, c, form);
}

}  // namespace cellwarp::cpu
