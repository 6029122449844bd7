#pragma once

#include "cellwarp/array.hpp"

// The pieces that kernels are built from. Every reduction has a fixed order.

namespace cellwarp::gpu {

constexpr int warp_size = 32;
constexpr unsigned all_lanes = 0xffffffffU;

__device__ __forceinline__ int lane_index() {
  return static_cast<int>(threadIdx.x) % warp_size;
}

/// The warp's number within its block.
__device__ __forceinline__ int warp_index() {
  return static_cast<int>(threadIdx.x) / warp_size;
}

__device__ __forceinline__ Index grid_thread_index() {
  return Index{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ Index grid_warp_index() {
  return grid_thread_index() / warp_size;
}

/// The block's dynamic shared memory, aligned for tensor-core loads.
template <class T>
__device__ __forceinline__ T* dynamic_shared() {
#ifdef CELLWARP_EMULATED
  return static_cast<T*>(emulator::dynamic_shared_memory());
#else
  extern __shared__ __align__(128) unsigned char dynamic_shared_bytes[];
  return reinterpret_cast<T*>(dynamic_shared_bytes);
#endif
}

/// Combines the values of each aligned group of `Lanes` lanes; all of them get the result. The
/// whole warp must call it.
template <int Lanes = warp_size, class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

template <int Lanes = warp_size, class T>
__device__ __forceinline__ T warp_sum(T value) {
  return warp_reduce<Lanes>(value, [](T a, T b) { return a + b; });
}

template <int Lanes = warp_size, class T>
__device__ __forceinline__ T warp_max(T value) {
  return warp_reduce<Lanes>(value, [](T a, T b) { return a < b ? b : a; });
}

template <int Lanes = warp_size, class T>
__device__ __forceinline__ T warp_min(T value) {
  return warp_reduce<Lanes>(value, [](T a, T b) { return b < a ? b : a; });
}

/// Combines the values of the whole block; every thread gets the result. `per_warp` is shared
/// memory with a slot for each warp, and is free again on return.
template <class T, class Combine>
__device__ __forceinline__ T block_reduce(T value, T* per_warp, Combine combine) {
  value = warp_reduce(value, combine);
  if (lane_index() == 0) {
    per_warp[warp_index()] = value;
  }
  __syncthreads();
  T result = per_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) {
    result = combine(result, per_warp[warp]);
  }
  __syncthreads();
  return result;
}

template <class T>
__device__ __forceinline__ T block_sum(T value, T* per_warp) {
  return block_reduce(value, per_warp, [](T a, T b) { return a + b; });
}

}  // namespace cellwarp::gpu
