#pragma once

#include <hwy/cache_control.h>

#include "cellwarp/array.hpp"

namespace cellwarp::cpu {

/// Asks for every cache line of a row that is not empty, and need not be aligned.
template <class T>
HWY_INLINE void prefetch(const T* row, Index size) {
  constexpr Index per_line = 64 / sizeof(T);
  for (Index at = 0; at < size; at += per_line) {
    hwy::Prefetch(row + at);
  }
  hwy::Prefetch(row + size - 1);
}

}  // namespace cellwarp::cpu
