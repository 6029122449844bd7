#pragma once

#include <algorithm>
#include <atomic>
#include <type_traits>

// As on a GPU, these are relaxed: they order no other access. There is none for floating point,
// whose sum would depend on the order of the threads.

namespace cellwarp::emulator {

/// A fiber is never interrupted, so a load and a store are atomic together.
template <class T, class Update>
T update_atomically(T* address, Update update) {
  static_assert(std::is_integral_v<T>);
  const std::atomic_ref<T> cell(*address);
  const T old = cell.load(std::memory_order_relaxed);
  cell.store(update(old), std::memory_order_relaxed);
  return old;
}

}  // namespace cellwarp::emulator

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return cellwarp::emulator::update_atomically(address, [=](T old) { return old + value; });
}

template <class T>
T atomicMax(T* address, std::type_identity_t<T> value) {
  return cellwarp::emulator::update_atomically(address,
                                               [=](T old) { return std::max(old, value); });
}

template <class T>
T atomicMin(T* address, std::type_identity_t<T> value) {
  return cellwarp::emulator::update_atomically(address,
                                               [=](T old) { return std::min(old, value); });
}

template <class T>
T atomicOr(T* address, std::type_identity_t<T> value) {
  return cellwarp::emulator::update_atomically(address, [=](T old) { return old | value; });
}

template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return cellwarp::emulator::update_atomically(address, [=](T /*old*/) { return value; });
}

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return cellwarp::emulator::update_atomically(
      address, [=](T old) { return old == expected ? value : old; });
}
