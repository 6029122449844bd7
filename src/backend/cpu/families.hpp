#pragma once

#include "backend/cpu/cpu_backend.hpp"

namespace cellwarp::cpu {

// Each of these, in the file of its name, gives the back end one family of primitives.
void provide_association(CpuBackend& backend);
void provide_count_regression(CpuBackend& backend);
void provide_dense(CpuBackend& backend);
void provide_jaccard(CpuBackend& backend);
void provide_likelihood(CpuBackend& backend);
void provide_neighbors(CpuBackend& backend);
void provide_residuals(CpuBackend& backend);
void provide_sparse(CpuBackend& backend);
void provide_tiles(CpuBackend& backend);
void provide_group_sums(CpuBackend& backend);

inline void provide_families(CpuBackend& backend) {
  provide_association(backend);
  provide_count_regression(backend);
  provide_dense(backend);
  provide_jaccard(backend);
  provide_likelihood(backend);
  provide_neighbors(backend);
  provide_residuals(backend);
  provide_sparse(backend);
  provide_tiles(backend);
  provide_group_sums(backend);
}

}  // namespace cellwarp::cpu
