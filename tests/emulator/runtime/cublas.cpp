// cuBLAS as its manual defines it: column-major, with the same checks of the arguments.
#include <cublas_v2.h>

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "emulator/runtime/memory.hpp"

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

/// op(matrix), which is rows x cols.
template <class T>
struct Operand {
  T* data;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t leading;
  cublasOperation_t operation = CUBLAS_OP_N;

  T& operator()(std::int64_t i, std::int64_t j) const {
    return operation == CUBLAS_OP_N ? data[i + j * leading] : data[j + i * leading];
  }

  bool valid() const {
    const std::int64_t stored_rows = operation == CUBLAS_OP_N ? rows : cols;
    const std::int64_t stored_cols = operation == CUBLAS_OP_N ? cols : rows;
    if (rows < 0 || cols < 0 || leading < std::max<std::int64_t>(stored_rows, 1)) {
      return false;
    }
    cellwarp::emulator::require_device_memory(data, stored_rows * sizeof(T), stored_cols,
                                              leading * sizeof(T));
    return true;
  }
};

template <class T>
cublasStatus_t gemm(cublasHandle_t handle, T alpha, Operand<const T> a, Operand<const T> b, T beta,
                    Operand<T> c) {
  if (handle->stream == nullptr) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  if (!a.valid() || !b.valid() || !c.valid()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  for (std::int64_t j = 0; j < c.cols; ++j) {
    for (std::int64_t i = 0; i < c.rows; ++i) {
      T sum = 0;
      for (std::int64_t k = 0; k < a.cols; ++k) {
        sum += a(i, k) * b(k, j);
      }
      c(i, j) = alpha * sum + (beta == 0 ? 0 : beta * c(i, j));
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

/// The rows or the columns of op(matrix), one after the other.
std::vector<float> widened(const Operand<const __half>& matrix, bool by_rows) {
  std::vector<float> values;
  for (std::int64_t line = 0; line < (by_rows ? matrix.rows : matrix.cols); ++line) {
    for (std::int64_t k = 0; k < (by_rows ? matrix.cols : matrix.rows); ++k) {
      values.push_back(__half2float(by_rows ? matrix(line, k) : matrix(k, line)));
    }
  }
  return values;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INVALID_VALUE ? "invalid value" : "no stream was set";
}

cublasStatus_t cublasSgemm_64(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                              std::int64_t m, std::int64_t n, std::int64_t k, const float* alpha,
                              const float* a, std::int64_t lda, const float* b, std::int64_t ldb,
                              const float* beta, float* c, std::int64_t ldc) {
  return gemm<float>(handle, *alpha, {a, m, k, lda, op_a}, {b, k, n, ldb, op_b}, *beta,
                     {c, m, n, ldc});
}

cublasStatus_t cublasDgemm_64(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                              std::int64_t m, std::int64_t n, std::int64_t k, const double* alpha,
                              const double* a, std::int64_t lda, const double* b, std::int64_t ldb,
                              const double* beta, double* c, std::int64_t ldc) {
  return gemm<double>(handle, *alpha, {a, m, k, lda, op_a}, {b, k, n, ldb, op_b}, *beta,
                      {c, m, n, ldc});
}

/// Only float16 matrices with float32 sums.
cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                               cublasOperation_t op_b, std::int64_t m, std::int64_t n,
                               std::int64_t k, const void* alpha, const void* a,
                               cudaDataType type_a, std::int64_t lda, const void* b,
                               cudaDataType type_b, std::int64_t ldb, const void* beta, void* c,
                               cudaDataType type_c, std::int64_t ldc, cublasComputeType_t sums,
                               cublasGemmAlgo_t /*algorithm*/) {
  if (handle->stream == nullptr) {
    return CUBLAS_STATUS_NOT_INITIALIZED;
  }
  const Operand<const __half> left = {static_cast<const __half*>(a), m, k, lda, op_a};
  const Operand<const __half> right = {static_cast<const __half*>(b), k, n, ldb, op_b};
  const Operand<__half> result = {static_cast<__half*>(c), m, n, ldc};
  const bool is_supported = type_a == CUDA_R_16F && type_b == CUDA_R_16F && type_c == CUDA_R_16F &&
                            sums == CUBLAS_COMPUTE_32F && *static_cast<const float*>(beta) == 0;
  if (!is_supported || !left.valid() || !right.valid() || !result.valid()) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const std::vector<float> rows = widened(left, true);
  const std::vector<float> columns = widened(right, false);
  for (std::int64_t j = 0; j < n; ++j) {
    for (std::int64_t i = 0; i < m; ++i) {
      const float* row = rows.data() + i * k;
      const float sum = std::inner_product(row, row + k, columns.data() + j * k, 0.0F);
      result(i, j) = __float2half(*static_cast<const float*>(alpha) * sum);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}
