// The emulator against the definitions in the CUDA programming guide.
#include <cuda_pipeline.h>
#include <gtest/gtest.h>
#include <mma.h>
#include <thrust/sort.h>

#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"
#include "backend/cuda/thrust_policy.cuh"
#include "core/random.hpp"

namespace cellwarp::gpu {
namespace {

constexpr int tile = 16;

__global__ void exchange(DeviceMatrix<int> out) {
  __shared__ int per_warp[2];
  const int thread = static_cast<int>(threadIdx.x);
  out(thread, 0) = __shfl_sync(all_lanes, thread, 3, 8);
  out(thread, 1) = __shfl_up_sync(all_lanes, thread, 2);
  out(thread, 2) = __shfl_down_sync(all_lanes, thread, 2, 16);
  out(thread, 3) = warp_sum<4>(thread);
  out(thread, 4) = block_sum(thread, per_warp);
  out(thread, 5) = __syncthreads_count(thread % 3 == 0);
  if (lane_index() < 10) {
    out(thread, 6) = static_cast<int>(__ballot_sync(0x3ff, thread % 2));
  }
}

template <class T, class Sum>
__global__ void multiply_tiles(const T* a, const T* b, Sum* c) {
  using namespace nvcuda;
  wmma::fragment<wmma::matrix_a, tile, tile, tile, T, wmma::row_major> a_part;
  wmma::fragment<wmma::matrix_b, tile, tile, tile, T, wmma::col_major> b_part;
  wmma::fragment<wmma::accumulator, tile, tile, tile, Sum> sum;
  wmma::fill_fragment(sum, 1);
  wmma::load_matrix_sync(a_part, a, tile);
  wmma::load_matrix_sync(b_part, b, tile);
  wmma::mma_sync(sum, a_part, b_part, sum);
  wmma::store_matrix_sync(c, sum, tile, wmma::mem_row_major);
}

__global__ void copy_in_two_batches(const int* in, DeviceMatrix<int> out) {
  int* slots = dynamic_shared<int>() + 2 * threadIdx.x;
  for (int batch = 0; batch < 2; ++batch) {
    __pipeline_memcpy_async(slots + batch, in + batch, sizeof(int));
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  out(threadIdx.x, 0) = slots[0];
  out(threadIdx.x, 1) = slots[1];
  __pipeline_wait_prior(0);
  out(threadIdx.x, 2) = slots[1];
}

__global__ void diverge() {
  if (lane_index() == 0) {
    __syncthreads();
  } else {
    __syncwarp();
  }
}

TEST(Emulator, ExchangesValuesWithinWarpsAndBlocks) {
  CudaBackend backend(0);
  const DeviceBuffer<int> out(backend, 64, 7);
  launch(backend, "exchange", exchange, {.blocks = 1, .threads = 64}, out.matrix());
  const Matrix<int> result = to_host(backend, out.matrix());
  for (int thread = 0; thread < 64; ++thread) {
    EXPECT_EQ(result(thread, 0), thread / 8 * 8 + 3);
    EXPECT_EQ(result(thread, 1), thread % 32 < 2 ? thread : thread - 2);
    EXPECT_EQ(result(thread, 2), thread % 16 >= 14 ? thread : thread + 2);
    EXPECT_EQ(result(thread, 3), thread / 4 * 16 + 6);
    EXPECT_EQ(result(thread, 4), 63 * 64 / 2);
    EXPECT_EQ(result(thread, 5), 22);
    EXPECT_EQ(result(thread, 6), thread % 32 < 10 ? 0x2aa : -1);
  }
}

template <class T, class Sum>
void expect_exact_tile_product() {
  Random random(1);
  Matrix<T> a(tile, tile);
  Matrix<T> b(tile, tile);
  for (Index i = 0; i < a.size(); ++i) {
    a.data()[i] = static_cast<T>(static_cast<int>(random.below(200)) - 100);
    b.data()[i] = static_cast<T>(static_cast<int>(random.below(200)) - 100);
  }
  CudaBackend backend(0);
  const DeviceBuffer<Sum> c(backend, tile, tile);
  launch(backend, "multiply_tiles", multiply_tiles<T, Sum>, {.blocks = 1, .threads = warp_size},
         to_device(backend, a).data(), to_device(backend, b).data(), c.data());

  const Matrix<Sum> result = to_host(backend, c.matrix());
  for (int i = 0; i < tile; ++i) {
    for (int j = 0; j < tile; ++j) {
      int expected = 1;
      for (int k = 0; k < tile; ++k) {
        expected += static_cast<int>(a(i, k)) * static_cast<int>(b(j, k));
      }
      EXPECT_EQ(result(i, j), expected);
    }
  }
}

TEST(Emulator, MultipliesTilesOfHalvesAndBytes) {
  expect_exact_tile_product<__half, float>();
  expect_exact_tile_product<signed char, int>();
}

TEST(Emulator, LandsAnAsynchronousCopyOnlyWhenItIsAwaited) {
  CudaBackend backend(0);
  const auto in = to_device(backend, std::vector{5, 7});
  const DeviceBuffer<int> out(backend, warp_size, 3);
  launch(backend, "copy_in_two_batches", copy_in_two_batches,
         {.blocks = 1, .threads = warp_size, .shared_bytes = sizeof(int) * 2 * warp_size},
         in.data(), out.matrix());
  const Matrix<int> result = to_host(backend, out.matrix());
  EXPECT_EQ(result(9, 0), 5);
  EXPECT_NE(result(9, 1), 7);
  EXPECT_EQ(result(9, 2), 7);
}

TEST(Emulator, RunsThrust) {
  CudaBackend backend(0);
  const auto values = to_device(backend, std::vector{3, 1, 2});
  thrust::sort(thrust_policy(backend), values.data(), values.data() + values.size());
  EXPECT_EQ(to_host(backend, values.span()), Array<int>({1, 2, 3}));
}

TEST(Emulator, RefusesWhatAGpuWould) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  CudaBackend backend(0);
  EXPECT_DEATH(launch(backend, "diverge", diverge, {.blocks = 1}), "deadlock.*diverge");
  EXPECT_THROW(launch(backend, "diverge", diverge, {.blocks = 1, .block_rows = 65536}),
               DeviceError);
  EXPECT_THROW(launch(backend, "diverge", diverge, {.blocks = 1, .shared_bytes = 65 << 10}),
               DeviceError);
  int on_host = 0;
  EXPECT_DEATH(backend.zero(&on_host, sizeof(on_host)), "device allocation");
}

}  // namespace
}  // namespace cellwarp::gpu
