#pragma once

#include <cstddef>

namespace cellwarp::emulator {

/// Faults unless `rows` runs of `row_bytes`, `pitch` apart, lie within one live device allocation.
void require_device_memory(const void* start, std::size_t row_bytes, std::size_t rows = 1,
                           std::size_t pitch = 0);

}  // namespace cellwarp::emulator
