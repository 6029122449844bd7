#include "backend/cuda/status.hpp"

#include <string>

#include "cellwarp/errors.hpp"

namespace cellwarp::gpu {

void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    // Reading the error clears it, so that a later launch is not blamed.
    cudaGetLastError();
    throw DeviceError(std::string(action) + " failed: " + cudaGetErrorString(status));
  }
}

}  // namespace cellwarp::gpu
