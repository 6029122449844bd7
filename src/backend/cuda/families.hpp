#pragma once

#include "backend/cuda/cuda_backend.hpp"

namespace cellwarp::gpu {

// Each of these, in the file of its name, gives the back end one family of primitives.
void provide_association(CudaBackend& backend);
void provide_count_regression(CudaBackend& backend);
void provide_dense(CudaBackend& backend);
void provide_jaccard(CudaBackend& backend);
void provide_likelihood(CudaBackend& backend);
void provide_neighbors(CudaBackend& backend);
void provide_residuals(CudaBackend& backend);
void provide_sparse(CudaBackend& backend);
void provide_tiles(CudaBackend& backend);
void provide_transposition(CudaBackend& backend);
void provide_group_sums(CudaBackend& backend);

inline void provide_families(CudaBackend& backend) {
  provide_association(backend);
  provide_count_regression(backend);
  provide_dense(backend);
  provide_jaccard(backend);
  provide_likelihood(backend);
  provide_neighbors(backend);
  provide_residuals(backend);
  provide_sparse(backend);
  provide_tiles(backend);
  provide_transposition(backend);
  provide_group_sums(backend);
}

}  // namespace cellwarp::gpu
