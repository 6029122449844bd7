// The CUDA runtime's memory functions, on the host's heap, where AddressSanitizer guards them.
#include "emulator/runtime/memory.hpp"

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>

#include "emulator/runtime/scheduler.hpp"

namespace cellwarp::emulator {
namespace {

struct Heap {
  std::mutex mutex;
  std::map<const char*, std::size_t> sizes;
  std::size_t used_bytes = 0;
};

Heap& heap() {
  static Heap instance;
  return instance;
}

/// CELLWARP_EMULATED_MIB shrinks the device, to test streaming and running out of memory.
std::size_t capacity_bytes() {
  const char* mebibytes = std::getenv("CELLWARP_EMULATED_MIB");
  return (mebibytes != nullptr ? std::strtoull(mebibytes, nullptr, 10) : 4096) << 20;
}

bool on_device(const void* start, std::size_t bytes) {
  const std::lock_guard lock(heap().mutex);
  const auto* first = static_cast<const char*>(start);
  auto holder = heap().sizes.upper_bound(first);
  if (holder == heap().sizes.begin()) {
    return false;
  }
  --holder;
  return first + bytes <= holder->first + holder->second;
}

void require_side(bool device, const void* start, std::size_t row_bytes, std::size_t rows,
                  std::size_t pitch) {
  if (device) {
    require_device_memory(start, row_bytes, rows, pitch);
  } else if (on_device(start, 1)) {
    fault("device memory was passed as host memory");
  }
}

}  // namespace

void require_device_memory(const void* start, std::size_t row_bytes, std::size_t rows,
                           std::size_t pitch) {
  if (rows > 0 && row_bytes > 0 && !on_device(start, (rows - 1) * pitch + row_bytes)) {
    fault("a range does not lie within a device allocation");
  }
}

}  // namespace cellwarp::emulator

using namespace cellwarp::emulator;

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  *pool = reinterpret_cast<cudaMemPool_t>(&heap());
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t /*pool*/) {
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return cudaSuccess;
}

/// This pool reserves exactly what is in use.
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/,
                                    void* value) {
  *static_cast<std::uint64_t*>(value) = heap().used_bytes;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = capacity_bytes();
  *free = *total - heap().used_bytes;
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
  const std::lock_guard lock(heap().mutex);
  if (heap().used_bytes + bytes > capacity_bytes() || posix_memalign(memory, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  // Fresh memory is undefined; all ones is a NaN in every floating-point type.
  std::memset(*memory, 0xff, bytes);
  heap().sizes[static_cast<const char*>(*memory)] = bytes;
  heap().used_bytes += bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t /*stream*/) {
  const std::lock_guard lock(heap().mutex);
  const auto entry = heap().sizes.find(static_cast<const char*>(memory));
  if (entry == heap().sizes.end()) {
    fault("memory was freed that is not a device allocation");
  }
  heap().used_bytes -= entry->second;
  heap().sizes.erase(entry);
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  *memory = std::malloc(bytes);
  return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* target, std::size_t target_pitch, const void* source,
                              std::size_t source_pitch, std::size_t row_bytes, std::size_t rows,
                              cudaMemcpyKind kind, cudaStream_t /*stream*/) {
  if (row_bytes > target_pitch || row_bytes > source_pitch) {
    return cudaErrorInvalidPitchValue;
  }
  require_side(kind != cudaMemcpyHostToDevice, source, row_bytes, rows, source_pitch);
  require_side(kind != cudaMemcpyDeviceToHost, target, row_bytes, rows, target_pitch);
  for (std::size_t row = 0; row < rows; ++row) {
    std::memcpy(static_cast<char*>(target) + row * target_pitch,
                static_cast<const char*>(source) + row * source_pitch, row_bytes);
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy2DAsync(target, bytes, source, bytes, bytes, 1, kind, stream);
}

cudaError_t cudaMemsetAsync(void* target, int value, std::size_t bytes, cudaStream_t /*stream*/) {
  require_device_memory(target, bytes);
  std::memset(target, value, bytes);
  return cudaSuccess;
}
