#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>

// Runs a CUDA grid on the calling thread: one block at a time, each CUDA thread as a fiber.
//
// The scheduler is compiled without sanitizers. It tells ThreadSanitizer that only __syncthreads,
// __syncwarp and the ends of a block order memory accesses, so any other sharing is a reported
// race.

namespace cellwarp::emulator {

constexpr int lanes_per_warp = 32;
constexpr std::size_t max_shared_bytes = 64 << 10;

/// The built-in variables of the CUDA thread that is running.
struct Position {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
};
extern Position position;

void run_grid(const char* kernel_name, dim3 grid, int threads, std::size_t shared_bytes,
              cudaStream_t stream, const std::function<void()>& kernel);

void* dynamic_shared_memory();

/// Waits for the block's live threads, and returns how many of them gave a true `predicate`.
int synchronize_block(bool predicate);

void synchronize_warp(unsigned mask);

/// Waits for the live lanes in `mask`, and returns the value that each of them gave. As on a GPU,
/// this orders no memory access.
const std::uint64_t* exchange_in_warp(unsigned mask, std::uint64_t value);

/// The lanes that took part in the calling lane's latest exchange.
unsigned exchange_members();

/// A thread's asynchronous copies, which land only when it waits for them.
struct PendingCopies {
  struct Copy {
    void* target;
    const void* source;
    std::size_t bytes;
    std::size_t zeroed_bytes;
    std::size_t batch;
  };
  static constexpr std::size_t capacity = 256;

  Copy ring[capacity];
  std::size_t issued = 0;
  std::size_t landed = 0;
  std::size_t committed_batches = 0;
};
PendingCopies& pending_copies();

/// Ends the process over something that is undefined on a GPU.
[[noreturn]] void fault(const char* message);

}  // namespace cellwarp::emulator
