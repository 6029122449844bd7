#include "backend/cuda/libraries.hpp"

#include <cublas_v2.h>
#include <cusparse.h>

#include <algorithm>
#include <memory>
#include <string>

#include "backend/buffer.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "cellwarp/errors.hpp"

namespace cellwarp::gpu {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw DeviceError(std::string(call) + " failed: " + cublasGetStatusString(status));
  }
}

void check(cusparseStatus_t status, const char* call) {
  if (status != CUSPARSE_STATUS_SUCCESS) {
    throw DeviceError(std::string(call) + " failed: " + cusparseGetErrorString(status));
  }
}

auto describe_sparse(const DeviceSparse& matrix, DeviceSpan<const std::int32_t> offsets) {
  cusparseConstSpMatDescr_t description = nullptr;
  check(cusparseCreateConstCsr(&description, matrix.rows, matrix.cols, matrix.indices.size(),
                               offsets.data(), matrix.indices.data(), matrix.values.data(),
                               CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                               CUDA_R_32F),
        "cusparseCreateConstCsr");
  return std::shared_ptr<const cusparseSpMatDescr>(description, cusparseDestroySpMat);
}

auto describe_dense(DeviceMatrix<const float> matrix) {
  cusparseConstDnMatDescr_t description = nullptr;
  check(cusparseCreateConstDnMat(&description, matrix.rows(), matrix.cols(), matrix.stride(),
                                 matrix.data(), CUDA_R_32F, CUSPARSE_ORDER_ROW),
        "cusparseCreateConstDnMat");
  return std::shared_ptr<const cusparseDnMatDescr>(description, cusparseDestroyDnMat);
}

auto describe_dense(DeviceMatrix<float> matrix) {
  cusparseDnMatDescr_t description = nullptr;
  check(cusparseCreateDnMat(&description, matrix.rows(), matrix.cols(), matrix.stride(),
                            matrix.data(), CUDA_R_32F, CUSPARSE_ORDER_ROW),
        "cusparseCreateDnMat");
  return std::shared_ptr<cusparseDnMatDescr>(description, cusparseDestroyDnMat);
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
  if (cusparse_ != nullptr) {
    cusparseDestroy(cusparse_);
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
  const auto timed = backend_.profiled("cuBLAS gemm");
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

void Libraries::multiply_halves(DeviceMatrix<const __half> a, DeviceMatrix<const __half> b,
                                DeviceMatrix<__half> c) {
  const Index depth = product_depth(a, b, c, {.transpose_b = true});
  cublasContext* handle = cublas();
  const auto timed = backend_.profiled("cuBLAS float16 gemm");
  const float one = 1;
  const float zero = 0;
  check(cublasGemmEx_64(handle, CUBLAS_OP_T, CUBLAS_OP_N, c.cols(), c.rows(), depth, &one, b.data(),
                        CUDA_R_16F, b.stride(), a.data(), CUDA_R_16F, a.stride(), &zero, c.data(),
                        CUDA_R_16F, c.stride(), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
        "cuBLAS float16 gemm");
}

cusparseContext* Libraries::cusparse() {
  cudaStream_t stream = backend_.stream();
  if (cusparse_ == nullptr) {
    check(cusparseCreate(&cusparse_), "cusparseCreate");
    check(cusparseSetStream(cusparse_, stream), "cusparseSetStream");
  }
  return cusparse_;
}

void Libraries::multiply(const DeviceSparse& a, DeviceSpan<const std::int32_t> offsets,
                         DeviceMatrix<const float> b, DeviceMatrix<float> c) {
  // The one algorithm for sparse rows that gives the same bits on every run.
  constexpr cusparseSpMMAlg_t algorithm = CUSPARSE_SPMM_CSR_ALG3;
  constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
  const float scale = 1;
  const float keep = 0;
  const auto timed = backend_.profiled("cuSPARSE SpMM");
  const auto left = describe_sparse(a, offsets);
  const auto right = describe_dense(b);
  const auto result = describe_dense(c);

  std::size_t bytes = 0;
  check(cusparseSpMM_bufferSize(cusparse(), plain, plain, &scale, left.get(), right.get(), &keep,
                                result.get(), CUDA_R_32F, algorithm, &bytes),
        "cusparseSpMM_bufferSize");
  const DeviceBuffer<std::byte> workspace(backend_, static_cast<Index>(bytes));
  check(cusparseSpMM(cusparse(), plain, plain, &scale, left.get(), right.get(), &keep, result.get(),
                     CUDA_R_32F, algorithm, workspace.data()),
        "cusparseSpMM");
}

}  // namespace cellwarp::gpu
