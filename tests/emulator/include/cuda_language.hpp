#pragma once

// What nvcc builds in, for a host compiler. It is included ahead of every emulated source. Types
// and host functions come from the toolkit's own headers.

#include <cuda_runtime.h>
#include <math.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "emulator/runtime/scheduler.hpp"

#undef __shared__
#undef __launch_bounds__
// Blocks run one at a time. AddressSanitizer guards such a variable only in a kernel with internal
// linkage.
#define __shared__ static
#define __launch_bounds__(...)

#define threadIdx (::cellwarp::emulator::position.thread)
#define blockIdx (::cellwarp::emulator::position.block)
#define blockDim (::cellwarp::emulator::position.block_size)
#define gridDim (::cellwarp::emulator::position.grid_size)

#include "cuda_arithmetic.hpp"
#include "cuda_atomics.hpp"
#include "cuda_collectives.hpp"
