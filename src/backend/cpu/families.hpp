#pragma once

#include "backend/cpu/cpu_backend.hpp"

namespace cellwarp::cpu {

// Each of these, in the file of its name, gives the back end one family of primitives.
void provide_dense(CpuBackend& backend);

inline void provide_families(CpuBackend& backend) {
  provide_dense(backend);
}

}  // namespace cellwarp::cpu
