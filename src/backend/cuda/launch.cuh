#pragma once

#include <cuda_runtime.h>

#include <string>

#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/status.hpp"
#include "cellwarp/errors.hpp"
#include "core/arithmetic.hpp"
#include "kernels/warp.cuh"

namespace cellwarp::gpu {

struct LaunchShape {
  /// Along x, up to 2^31 - 1.
  Index blocks = 0;
  /// Whole warps.
  int threads = 256;
  /// Dynamic shared memory. With the static part it may reach 64 KiB, which every GPU has.
  std::size_t shared_bytes = 0;
  /// Along y, up to 65,535.
  Index block_rows = 1;
};

/// One thread for each item.
inline LaunchShape threads_for(Index items) {
  constexpr int threads = 256;
  return {.blocks = ceil_div(items, threads), .threads = threads};
}

/// One warp for each item.
inline LaunchShape warps_for(Index items) {
  return threads_for(items * warp_size);
}

/// The one way to start a kernel. An empty grid does nothing; a failure throws DeviceError with
/// the kernel's name.
template <class... Parameters, class... Arguments>
void launch(const CudaBackend& backend, const char* name, void (*kernel)(Parameters...),
            const LaunchShape& shape, const Arguments&... arguments) {
  if (shape.blocks == 0 || shape.block_rows == 0) {
    return;
  }
  const cudaDeviceProp& limits = backend.properties();
  if (shape.blocks > limits.maxGridSize[0] || shape.block_rows > limits.maxGridSize[1]) {
    throw DeviceError(std::string(name) + " needs more blocks than a GPU can launch");
  }

  const auto timed = backend.profiled(name);
  cudaStream_t stream = backend.stream();
  if (shape.shared_bytes > 0) {
    // Beyond 48 KiB, static and dynamic together, a kernel has to ask.
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shape.shared_bytes)),
          name);
  }
  const dim3 grid(static_cast<unsigned>(shape.blocks), static_cast<unsigned>(shape.block_rows));
#ifdef CELLWARP_EMULATED
  emulator::run_grid(name, grid, shape.threads, shape.shared_bytes, stream,
                     [&] { kernel(arguments...); });
#else
  kernel<<<grid, shape.threads, shape.shared_bytes, stream>>>(arguments...);
#endif
  check(cudaGetLastError(), name);
}

}  // namespace cellwarp::gpu
