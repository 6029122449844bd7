#include "cellwarp/array.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace cellwarp {

void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t cache_line = 64;
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  const bool large = bytes >= huge_page;

  void* memory = nullptr;
  if (posix_memalign(&memory, large ? huge_page : cache_line, std::max<std::size_t>(bytes, 1)) !=
      0) {
    throw std::bad_alloc();
  }
  if (large) {
    // Only advice: where it is refused, ordinary pages serve.
    madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
  return memory;
}

void free_aligned(void* memory) noexcept {
  std::free(memory);
}

}  // namespace cellwarp
