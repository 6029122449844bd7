#include "backend/cpu/cpu_backend.hpp"

#include <cstring>

#include "backend/cpu/families.hpp"
#include "backend/cpu/simd_targets.hpp"

namespace cellwarp::cpu {

CpuBackend::CpuBackend(Workers workers) : workers_(workers) {
  apply_simd_environment();
  provide_families(*this);
}

CpuBackend::~CpuBackend() {
  drop_families();
}

std::string CpuBackend::description() const {
  return current_simd_target();
}

void* CpuBackend::allocate(std::size_t bytes) {
  return allocate_aligned(bytes);
}

void* CpuBackend::allocate_from_host(const void* source, const CopyShape& shape) {
  void* target = allocate(shape.rows * shape.row_bytes);
  copy(source, target, shape);
  return target;
}

void CpuBackend::release(void* memory) noexcept {
  free_aligned(memory);
}

void CpuBackend::upload(const void* source, void* target, const CopyShape& shape) {
  copy(source, target, shape);
}

void CpuBackend::download(const void* source, void* target, const CopyShape& shape) {
  copy(source, target, shape);
}

void CpuBackend::copy(const void* source, void* target, const CopyShape& shape) {
  if (shape.row_bytes == 0) {
    return;
  }
  for (std::size_t row = 0; row < shape.rows; ++row) {
    std::memcpy(static_cast<char*>(target) + row * shape.target_pitch,
                static_cast<const char*>(source) + row * shape.source_pitch, shape.row_bytes);
  }
}

void CpuBackend::zero(void* target, std::size_t bytes) {
  constexpr Index bytes_per_task = Index{4} << 20;
  parallel_ranges(workers_, static_cast<Index>(bytes), bytes_per_task,
                  [&](Index begin, Index end, int /*worker*/) {
                    std::memset(static_cast<char*>(target) + begin, 0, end - begin);
                  });
}

}  // namespace cellwarp::cpu
