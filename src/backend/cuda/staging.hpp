#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>

#include "backend/backend.hpp"
#include "core/parallel.hpp"

namespace cellwarp::gpu {

/// Large copies between the host and the GPU. The driver moves ordinary memory at the speed of one
/// core. Here all threads fill or empty one pinned buffer while the GPU copies the other.
class Staging final : public Primitives {
 public:
  /// Smaller copies do not repay the pinning of the buffers.
  static constexpr std::size_t min_bytes = std::size_t{4} << 20;

  explicit Staging(int threads) : threads_(threads) {}

  /// Both return once the copy, and all earlier work of `stream`, is done.
  void upload(const std::byte* source, std::byte* target, std::size_t bytes, cudaStream_t stream);
  void download(const std::byte* source, std::byte* target, std::size_t bytes, cudaStream_t stream);

 private:
  /// The buffer for the piece of a copy that starts at `offset`.
  std::byte* buffer_for(std::size_t offset);
  void copy_on_host(const std::byte* source, std::byte* target, std::size_t bytes) const;

  int threads_;
  std::unique_ptr<void, decltype(&cudaFreeHost)> pinned_{nullptr, cudaFreeHost};
};

}  // namespace cellwarp::gpu
