#pragma once

#include <thrust/execution_policy.h>

#include <cstddef>

#include "backend/cuda/cuda_backend.hpp"

namespace cellwarp::gpu {

/// Gives Thrust its temporary storage from the back end's pool, in stream order.
struct ThrustAllocator {
  using value_type = char;

  CudaBackend* backend;

  char* allocate(std::ptrdiff_t bytes) { return static_cast<char*>(backend->allocate(bytes)); }
  void deallocate(char* memory, std::size_t /*bytes*/) { backend->release(memory); }
};

/// The first argument of every Thrust algorithm; the others are raw device pointers.
inline auto thrust_policy([[maybe_unused]] CudaBackend& backend) {
#ifdef CELLWARP_EMULATED
  return thrust::device;
#else
  return thrust::cuda::par_nosync(ThrustAllocator{&backend}).on(backend.stream());
#endif
}

}  // namespace cellwarp::gpu
