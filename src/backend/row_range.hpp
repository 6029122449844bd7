#pragma once

#include "backend/device_view.hpp"

namespace cellwarp {

/// Some rows of a sparse matrix. They keep its arrays, so their offsets need not start at 0.
inline DeviceSparse row_range(const DeviceSparse& matrix, Index first, Index count) {
  return {count, matrix.cols, matrix.offsets.subspan(first, count + 1), matrix.indices,
          matrix.values};
}

}  // namespace cellwarp
