#pragma once

#include <cstdint>
#include <cstring>

#include "emulator/runtime/scheduler.hpp"

// Asynchronous copies into shared memory. The target is spoilt when a copy is issued and filled
// only when it is waited for, so both a late reader of the old data and an early reader fail.

inline void __pipeline_memcpy_async(void* target, const void* source, std::size_t bytes,
                                    std::size_t zeroed_bytes = 0) {
  using namespace cellwarp::emulator;
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(target) | reinterpret_cast<std::uintptr_t>(source);
  if ((bytes != 4 && bytes != 8 && bytes != 16) || addresses % bytes != 0) {
    fault("an asynchronous copy must move 4, 8 or 16 aligned bytes");
  }
  PendingCopies& copies = pending_copies();
  if (copies.issued - copies.landed == PendingCopies::capacity) {
    fault("too many asynchronous copies are in flight");
  }
  copies.ring[copies.issued++ % PendingCopies::capacity] = {target, source, bytes, zeroed_bytes,
                                                            copies.committed_batches};
  std::memset(target, 0xff, bytes);
}

inline void __pipeline_commit() {
  ++cellwarp::emulator::pending_copies().committed_batches;
}

inline void __pipeline_wait_prior(std::size_t batches_left_in_flight) {
  using namespace cellwarp::emulator;
  PendingCopies& copies = pending_copies();
  for (; copies.landed < copies.issued; ++copies.landed) {
    const PendingCopies::Copy& copy = copies.ring[copies.landed % PendingCopies::capacity];
    if (copy.batch + batches_left_in_flight >= copies.committed_batches) {
      break;
    }
    std::memset(copy.target, 0, copy.bytes);
    std::memcpy(copy.target, copy.source, copy.bytes - copy.zeroed_bytes);
  }
}
