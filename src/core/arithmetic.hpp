#pragma once

#include "cellwarp/array.hpp"
#include "core/host_device.hpp"

namespace cellwarp {

CELLWARP_HOST_DEVICE constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

CELLWARP_HOST_DEVICE constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace cellwarp
