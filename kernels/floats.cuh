#pragma once

#include <cstdint>

#include "backend/device_view.hpp"

namespace cellwarp::gpu {

/// Consecutive floats that move in one instruction.
template <int Width>
struct alignas(Width * sizeof(float)) Floats {
  float values[Width];
};

template <int Width>
__device__ __forceinline__ Floats<Width> load_floats(const float* source) {
  return *reinterpret_cast<const Floats<Width>*>(source);
}

/// Whether every row can be read as `Floats<4>`.
inline bool reads_by_four(DeviceMatrix<const float> x) {
  return x.cols() % 4 == 0 && x.stride() % 4 == 0 &&
         reinterpret_cast<std::uintptr_t>(x.data()) % sizeof(Floats<4>) == 0;
}

}  // namespace cellwarp::gpu
