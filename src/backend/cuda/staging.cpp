#include "backend/cuda/staging.hpp"

#include <algorithm>
#include <cstring>

#include "backend/cuda/status.hpp"

namespace cellwarp::gpu {
namespace {

constexpr std::size_t piece_bytes = std::size_t{16} << 20;
constexpr Index task_bytes = Index{1} << 18;

}  // namespace

void Staging::upload(const std::byte* source, std::byte* target, std::size_t bytes,
                     cudaStream_t stream) {
  for (std::size_t offset = 0; offset < bytes; offset += piece_bytes) {
    const std::size_t size = std::min(piece_bytes, bytes - offset);
    copy_on_host(source + offset, buffer_for(offset), size);
    // The piece before this one has to leave the buffer that is filled next.
    check(cudaStreamSynchronize(stream), "uploading to the GPU");
    check(
        cudaMemcpyAsync(target + offset, buffer_for(offset), size, cudaMemcpyHostToDevice, stream),
        "uploading to the GPU");
  }
  check(cudaStreamSynchronize(stream), "uploading to the GPU");
}

void Staging::download(const std::byte* source, std::byte* target, std::size_t bytes,
                       cudaStream_t stream) {
  const auto request = [&](std::size_t offset) {
    check(cudaMemcpyAsync(buffer_for(offset), source + offset,
                          std::min(piece_bytes, bytes - offset), cudaMemcpyDeviceToHost, stream),
          "downloading from the GPU");
  };
  request(0);
  for (std::size_t offset = 0; offset < bytes; offset += piece_bytes) {
    check(cudaStreamSynchronize(stream), "work on the GPU");
    if (offset + piece_bytes < bytes) {
      request(offset + piece_bytes);
    }
    copy_on_host(buffer_for(offset), target + offset, std::min(piece_bytes, bytes - offset));
  }
}

std::byte* Staging::buffer_for(std::size_t offset) {
  if (!pinned_) {
    void* memory = nullptr;
    check(cudaMallocHost(&memory, 2 * piece_bytes), "pinning memory for copies to the GPU");
    pinned_.reset(memory);
  }
  return static_cast<std::byte*>(pinned_.get()) + offset % (2 * piece_bytes);
}

void Staging::copy_on_host(const std::byte* source, std::byte* target, std::size_t bytes) const {
  parallel_ranges(threads_, static_cast<Index>(bytes), task_bytes,
                  [&](Index begin, Index end, int) {
                    std::memcpy(target + begin, source + begin, end - begin);
                  });
}

}  // namespace cellwarp::gpu
