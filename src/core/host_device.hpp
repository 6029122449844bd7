#pragma once

/// Marks a formula that the CPU and CUDA back ends share.
#ifdef __CUDACC__
#define CELLWARP_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define CELLWARP_HOST_DEVICE inline
#endif
