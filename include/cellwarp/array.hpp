#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <utility>
#include <vector>

namespace cellwarp {

/// Every size and offset, so that matrices can hold more than 2^31 entries.
using Index = std::int64_t;

/// Memory aligned to a cache line. Large blocks sit on huge pages, whose first touch is cheaper.
void* allocate_aligned(std::size_t bytes);
void free_aligned(void* memory) noexcept;

template <class T>
struct ArrayAllocator {
  using value_type = T;

  ArrayAllocator() = default;
  template <class Other>
  ArrayAllocator(const ArrayAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_aligned(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t /*count*/) noexcept { free_aligned(memory); }

  template <class Element>
  void construct(Element* place) {
    ::new (static_cast<void*>(place)) Element;
  }

  friend bool operator==(const ArrayAllocator&, const ArrayAllocator&) { return true; }
};

/// An aligned vector for bulk data. `Array<float>(n)` and `resize(n)` leave numbers uninitialised;
/// `Array<float>(n, 0)` zeroes them.
template <class T>
using Array = std::vector<T, ArrayAllocator<T>>;

}  // namespace cellwarp
