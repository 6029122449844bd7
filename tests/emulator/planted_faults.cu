// Each kernel has a fault that can be switched off. A GPU, and the emulator without sanitizers,
// would usually give the right answer either way.
#include <gtest/gtest.h>

#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"

namespace cellwarp::gpu {
namespace {

constexpr int threads = 64;
using Kernel = void (*)(DeviceSpan<int>, bool);

__global__ void read_other_warp(DeviceSpan<int> out, bool faulty) {
  __shared__ int slots[threads];
  slots[threadIdx.x] = 1;
  if (!faulty) {
    __syncthreads();
  }
  out[threadIdx.x] = slots[lane_index()];
}

__global__ void read_other_lane(DeviceSpan<int> out, bool faulty) {
  __shared__ int slots[threads];
  slots[threadIdx.x] = 1;
  if (faulty) {
    // This makes the lanes meet, but orders no memory access.
    __ballot_sync(all_lanes, 1);
  } else {
    __syncwarp();
  }
  out[threadIdx.x] = slots[threadIdx.x ^ 1];
}

__global__ void count_threads(DeviceSpan<int> out, bool faulty) {
  if (faulty) {
    out[0] += 1;
  } else {
    atomicAdd(&out[0], 1);
  }
}

__global__ void write_global(DeviceSpan<int> out, bool faulty) {
  out[threadIdx.x + (faulty ? 1 : 0)] = 1;
}

__global__ void write_static_shared(DeviceSpan<int> out, bool faulty) {
  __shared__ int slots[threads];
  slots[threadIdx.x + (faulty ? 1 : 0)] = 1;
  __syncthreads();
  out[threadIdx.x] = slots[threadIdx.x];
}

__global__ void write_dynamic_shared(DeviceSpan<int> /*out*/, bool faulty) {
  dynamic_shared<int>()[threadIdx.x + (faulty ? 1 : 0)] = 1;
}

__global__ void load_vector(DeviceSpan<int> out, bool faulty) {
  if (threadIdx.x == 0) {
    out[0] = reinterpret_cast<const int4*>(out.data() + (faulty ? 2 : 4))->x;
  }
}

void run(Kernel kernel, bool faulty) {
  CudaBackend backend(0);
  DeviceBuffer<int> out(backend, threads);
  out.zero();
  launch(backend, "planted", kernel,
         {.blocks = 1, .threads = threads, .shared_bytes = threads * sizeof(int)}, out.span(),
         faulty);
}

void expect_caught(Kernel kernel, const char* report) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  run(kernel, false);
  EXPECT_DEATH(run(kernel, true), report);
}

TEST(thread_sanitizer, CatchesAMissingBlockBarrier) {
  expect_caught(read_other_warp, "ThreadSanitizer: data race");
}

TEST(thread_sanitizer, CatchesAMissingWarpBarrier) {
  expect_caught(read_other_lane, "ThreadSanitizer: data race");
}

TEST(thread_sanitizer, CatchesAnAddThatIsNotAtomic) {
  expect_caught(count_threads, "ThreadSanitizer: data race");
}

TEST(address_sanitizer, CatchesAnOverrunOfGlobalMemory) {
  expect_caught(write_global, "AddressSanitizer: heap-buffer-overflow");
}

TEST(address_sanitizer, CatchesAnOverrunOfStaticSharedMemory) {
  expect_caught(write_static_shared, "AddressSanitizer: global-buffer-overflow");
}

TEST(address_sanitizer, CatchesAnOverrunOfDynamicSharedMemory) {
  expect_caught(write_dynamic_shared, "AddressSanitizer: heap-buffer-overflow");
}

TEST(address_sanitizer, CatchesAMisalignedVectorLoad) {
  expect_caught(load_vector, "misaligned address");
}

}  // namespace
}  // namespace cellwarp::gpu
