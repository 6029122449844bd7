// cuSPARSE's product of sparse rows and a row-major panel, with checks of the arguments.
#include <cusparse.h>

#include <cstdint>

#include "emulator/runtime/memory.hpp"

using cellwarp::emulator::require_device_memory;

struct cusparseContext {
  cudaStream_t stream = nullptr;
};

struct cusparseSpMatDescr {
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t entries;
  const std::int32_t* offsets;
  const std::int32_t* indices;
  const float* values;
};

struct cusparseDnMatDescr {
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t leading;
  float* values;
};

namespace {

constexpr std::size_t workspace_bytes = 256;

}  // namespace

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  *handle = new cusparseContext;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) {
  delete handle;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSPARSE_STATUS_SUCCESS;
}

const char* cusparseGetErrorString(cusparseStatus_t status) {
  return status == CUSPARSE_STATUS_INVALID_VALUE ? "invalid value" : "not emulated";
}

cusparseStatus_t cusparseCreateConstCsr(cusparseConstSpMatDescr_t* description, std::int64_t rows,
                                        std::int64_t cols, std::int64_t entries,
                                        const void* offsets, const void* indices,
                                        const void* values, cusparseIndexType_t offset_type,
                                        cusparseIndexType_t index_type, cusparseIndexBase_t base,
                                        cudaDataType value_type) {
  if (offset_type != CUSPARSE_INDEX_32I || index_type != CUSPARSE_INDEX_32I ||
      base != CUSPARSE_INDEX_BASE_ZERO || value_type != CUDA_R_32F) {
    return CUSPARSE_STATUS_NOT_SUPPORTED;
  }
  require_device_memory(offsets, (rows + 1) * sizeof(std::int32_t));
  require_device_memory(indices, entries * sizeof(std::int32_t));
  require_device_memory(values, entries * sizeof(float));
  *description = new cusparseSpMatDescr{rows,
                                        cols,
                                        entries,
                                        static_cast<const std::int32_t*>(offsets),
                                        static_cast<const std::int32_t*>(indices),
                                        static_cast<const float*>(values)};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateDnMat(cusparseDnMatDescr_t* description, std::int64_t rows,
                                     std::int64_t cols, std::int64_t leading, void* values,
                                     cudaDataType type, cusparseOrder_t order) {
  if (type != CUDA_R_32F || order != CUSPARSE_ORDER_ROW) {
    return CUSPARSE_STATUS_NOT_SUPPORTED;
  }
  if (leading < cols) {
    return CUSPARSE_STATUS_INVALID_VALUE;
  }
  require_device_memory(values, cols * sizeof(float), rows, leading * sizeof(float));
  *description = new cusparseDnMatDescr{rows, cols, leading, static_cast<float*>(values)};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateConstDnMat(cusparseConstDnMatDescr_t* description, std::int64_t rows,
                                          std::int64_t cols, std::int64_t leading,
                                          const void* values, cudaDataType type,
                                          cusparseOrder_t order) {
  cusparseDnMatDescr_t created = nullptr;
  const cusparseStatus_t status =
      cusparseCreateDnMat(&created, rows, cols, leading, const_cast<void*>(values), type, order);
  *description = created;
  return status;
}

cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t description) {
  delete description;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseDestroyDnMat(cusparseConstDnMatDescr_t description) {
  delete description;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpMM_bufferSize(cusparseHandle_t handle, cusparseOperation_t op_a,
                                         cusparseOperation_t op_b, const void* /*alpha*/,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* /*beta*/, cusparseDnMatDescr_t c,
                                         cudaDataType type, cusparseSpMMAlg_t /*algorithm*/,
                                         std::size_t* bytes) {
  if (op_a != CUSPARSE_OPERATION_NON_TRANSPOSE || op_b != CUSPARSE_OPERATION_NON_TRANSPOSE ||
      type != CUDA_R_32F || handle->stream == nullptr) {
    return CUSPARSE_STATUS_NOT_SUPPORTED;
  }
  *bytes = workspace_bytes;
  const bool valid = a->rows == c->rows && a->cols == b->rows && b->cols == c->cols &&
                     a->offsets[0] == 0 && a->offsets[a->rows] == a->entries;
  return valid ? CUSPARSE_STATUS_SUCCESS : CUSPARSE_STATUS_INVALID_VALUE;
}

cusparseStatus_t cusparseSpMM(cusparseHandle_t handle, cusparseOperation_t op_a,
                              cusparseOperation_t op_b, const void* alpha,
                              cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                              const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                              cusparseSpMMAlg_t algorithm, void* workspace) {
  std::size_t bytes = 0;
  const cusparseStatus_t status =
      cusparseSpMM_bufferSize(handle, op_a, op_b, alpha, a, b, beta, c, type, algorithm, &bytes);
  if (status != CUSPARSE_STATUS_SUCCESS) {
    return status;
  }
  require_device_memory(workspace, bytes);
  const float scale = *static_cast<const float*>(alpha);
  const float keep = *static_cast<const float*>(beta);
  for (std::int64_t i = 0; i < c->rows; ++i) {
    for (std::int64_t j = 0; j < c->cols; ++j) {
      float sum = 0;
      for (std::int32_t entry = a->offsets[i]; entry < a->offsets[i + 1]; ++entry) {
        sum += a->values[entry] * b->values[a->indices[entry] * b->leading + j];
      }
      float& result = c->values[i * c->leading + j];
      result = scale * sum + (keep == 0 ? 0 : keep * result);
    }
  }
  return CUSPARSE_STATUS_SUCCESS;
}
