#pragma once

#include <cuda_runtime_api.h>

namespace cellwarp::gpu {

/// Throws DeviceError, naming `action`, unless the status is success.
void check(cudaError_t status, const char* action);

}  // namespace cellwarp::gpu
