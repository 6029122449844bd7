#pragma once

#include <cstdint>
#include <cstring>

#include "emulator/runtime/scheduler.hpp"

namespace cellwarp::emulator {

inline int lane() {
  return static_cast<int>(position.thread.x % lanes_per_warp);
}

template <class T>
T read_from_lane(unsigned mask, T value, int source_lane) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = exchange_in_warp(mask, bits)[source_lane];
  std::memcpy(static_cast<void*>(&value), &bits, sizeof(T));
  return value;
}

/// The lanes in `mask` whose value is `wanted`.
inline unsigned lanes_with(unsigned mask, std::uint64_t value, std::uint64_t wanted) {
  const std::uint64_t* values = exchange_in_warp(mask, value);
  unsigned lanes = 0;
  for (int other = 0; other < lanes_per_warp; ++other) {
    lanes |= (values[other] == wanted ? 1U : 0U) << other;
  }
  return lanes & exchange_members();
}

}  // namespace cellwarp::emulator

inline void __syncthreads() {
  cellwarp::emulator::synchronize_block(false);
}

inline int __syncthreads_count(int predicate) {
  return cellwarp::emulator::synchronize_block(predicate != 0);
}

inline int __syncthreads_or(int predicate) {
  return __syncthreads_count(predicate) > 0 ? 1 : 0;
}

inline void __syncwarp(unsigned mask = ~0U) {
  cellwarp::emulator::synchronize_warp(mask);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  using namespace cellwarp::emulator;
  return read_from_lane(mask, value, lane() / width * width + (source & (width - 1)));
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  using namespace cellwarp::emulator;
  const int steps = static_cast<int>(distance);
  return read_from_lane(mask, value, lane() % width >= steps ? lane() - steps : lane());
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  using namespace cellwarp::emulator;
  const int steps = static_cast<int>(distance);
  return read_from_lane(mask, value, lane() % width + steps < width ? lane() + steps : lane());
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped_bits, int width = 32) {
  using namespace cellwarp::emulator;
  const int source = lane() ^ flipped_bits;
  return read_from_lane(mask, value, source / width <= lane() / width ? source : lane());
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return cellwarp::emulator::lanes_with(mask, predicate != 0 ? 1 : 0, 1);
}

inline int __any_sync(unsigned mask, int predicate) {
  return __ballot_sync(mask, predicate) != 0 ? 1 : 0;
}

inline int __all_sync(unsigned mask, int predicate) {
  return __ballot_sync(mask, predicate == 0 ? 1 : 0) == 0 ? 1 : 0;
}

inline unsigned __match_any_sync(unsigned mask, long long value) {
  return cellwarp::emulator::lanes_with(mask, value, value);
}
