#pragma once

#include <cstdint>

#include "kernels/warp.cuh"

// The intersections of 16 sets with 16 others, over 256 possible members, on tensor cores.

namespace cellwarp::gpu {
namespace {

constexpr int bit_tile_sets = 16;
constexpr int bit_tile_members = 256;

/// A tile is 32 of these, one for each lane, in the order that the tensor cores take: lane 4g + t
/// holds word t of sets g and g + 8, and then word 4 + t of both.
struct alignas(16) LaneBits {
  std::uint32_t words[4];
};

/// The word of a tile that has a member's bit for a set.
__device__ __forceinline__ std::uint32_t& word_of(LaneBits* tile, int set, int member) {
  const int word = member / 32;
  return tile[set % 8 * 4 + word % 4].words[word / 4 * 2 + set / 8];
}

/// One lane's share of 16 x 16 counts.
struct LaneCounts {
  static constexpr int size = 8;
  int values[size];

  __device__ static int row(int i) { return lane_index() / 4 + i / 2 % 2 * 8; }
  __device__ static int col(int i) { return lane_index() % 4 * 2 + i % 2 + i / 4 * 8; }
};

#ifdef CELLWARP_EMULATED

using BitFragment = const LaneBits*;

BitFragment load_fragment(const LaneBits* tile) {
  return tile;
}

void add_intersections(BitFragment left, BitFragment right, LaneCounts& counts) {
  for (int i = 0; i < LaneCounts::size; ++i) {
    const int row = LaneCounts::row(i);
    const int col = LaneCounts::col(i);
    for (int word = 0; word < bit_tile_members / 32; ++word) {
      counts.values[i] += __popc(left[row % 8 * 4 + word % 4].words[word / 4 * 2 + row / 8] &
                                 right[col % 8 * 4 + word % 4].words[word / 4 * 2 + col / 8]);
    }
  }
}

#else

using BitFragment = LaneBits;

__device__ __forceinline__ BitFragment load_fragment(const LaneBits* tile) {
  const uint4 bits = __ldg(reinterpret_cast<const uint4*>(tile) + lane_index());
  return {{bits.x, bits.y, bits.z, bits.w}};
}

/// The whole warp must call it.
__device__ __forceinline__ void add_intersections(const BitFragment& left, const BitFragment& right,
                                                  LaneCounts& counts) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    int* sums = counts.values + 4 * half;
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]),
          "r"(right.words[half]), "r"(right.words[2 + half]));
#else
    // sm_75 has no AND of bits, so each eighth of a word's bits is widened to bytes in turn.
    constexpr std::uint32_t low_bits = 0x01010101U;
#pragma unroll 1
    for (int shift = 0; shift < 8; ++shift) {
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(sums[word % 2 * 2]), "+r"(sums[word % 2 * 2 + 1])
            : "r"(left.words[word] >> shift & low_bits),
              "r"(right.words[word / 2 * 2 + half] >> shift & low_bits));
      }
    }
#endif
  }
}

#endif

}  // namespace
}  // namespace cellwarp::gpu
