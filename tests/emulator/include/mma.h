#pragma once

#include <cuda_fp16.h>

#include <bit>
#include <cstdint>
#include <type_traits>

#include "cuda_collectives.hpp"

// nvcuda::wmma for 16 x 16 x 16 tiles of half or 8-bit integers, which every supported GPU has.
//
// A lane owns 2 rows x 4 columns of the result, and loads the operands for just those. CUDA leaves
// the layout of a fragment unspecified, and this one is no real GPU's, so a kernel that assumes a
// layout fails here. To learn where an element lies, load a matrix of positions into a fragment.

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

namespace detail {

constexpr int side = 16;
constexpr int lane_rows = 2;
constexpr int lane_cols = 4;

inline int own_row(int i) {
  return cellwarp::emulator::lane() % 8 * lane_rows + i;
}

inline int own_col(int j) {
  return cellwarp::emulator::lane() / 8 * lane_cols + j;
}

inline std::size_t offset(int row, int col, unsigned stride, bool by_rows) {
  return by_rows ? std::size_t{stride} * row + col : std::size_t{stride} * col + row;
}

template <class T>
void check_tile(const T* tile, unsigned stride) {
  constexpr std::size_t alignment = 32;
  if (reinterpret_cast<std::uintptr_t>(tile) % alignment != 0 || stride * sizeof(T) % 16 != 0) {
    cellwarp::emulator::fault(
        "a wmma tile is misaligned, or its stride is no multiple of 16 bytes");
  }
}

/// The toolkit's host conversion from half is slow enough to dominate a test.
inline float widen(__half value) {
  const auto bits = std::bit_cast<std::uint16_t>(value);
  if ((bits & 0x7c00) == 0x7c00) {
    return __half2float(value);
  }
  const float magnitude = std::bit_cast<float>((bits & 0x7fff) << 13) * 0x1p112F;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

inline int widen(int value) {
  return value;
}

template <class T>
using Wide = decltype(widen(T{}));

}  // namespace detail

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  static_assert(M == detail::side && N == detail::side && K == detail::side);
  static constexpr int lines =
      std::is_same_v<Use, matrix_a> ? detail::lane_rows : detail::lane_cols;

  detail::Wide<T> operand[lines][K];
};

template <int M, int N, int K, class T>
struct fragment<accumulator, M, N, K, T, void> {
  static_assert(M == detail::side && N == detail::side && K == detail::side);
  static constexpr int num_elements = detail::lane_rows * detail::lane_cols;

  T x[num_elements];
};

template <class T>
using Accumulator = fragment<accumulator, 16, 16, 16, T>;

template <class T>
void fill_fragment(Accumulator<T>& result, std::type_identity_t<T> value) {
  for (T& element : result.x) {
    element = value;
  }
}

template <class Use, class T, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, T, Layout>& target, const T* tile,
                      unsigned stride) {
  detail::check_tile(tile, stride);
  constexpr bool is_a = std::is_same_v<Use, matrix_a>;
  constexpr bool depth_is_contiguous = is_a == std::is_same_v<Layout, row_major>;
  for (int i = 0; i < target.lines; ++i) {
    const int line = is_a ? detail::own_row(i) : detail::own_col(i);
    for (int k = 0; k < detail::side; ++k) {
      target.operand[i][k] =
          detail::widen(tile[detail::offset(line, k, stride, depth_is_contiguous)]);
    }
  }
}

template <class T>
void load_matrix_sync(Accumulator<T>& target, const T* tile, unsigned stride, layout_t layout) {
  using namespace detail;
  check_tile(tile, stride);
  for (int e = 0; e < target.num_elements; ++e) {
    target.x[e] = tile[offset(own_row(e / lane_cols), own_col(e % lane_cols), stride,
                              layout == mem_row_major)];
  }
}

template <class T>
void store_matrix_sync(T* tile, const Accumulator<T>& source, unsigned stride, layout_t layout) {
  using namespace detail;
  check_tile(tile, stride);
  for (int e = 0; e < source.num_elements; ++e) {
    tile[offset(own_row(e / lane_cols), own_col(e % lane_cols), stride, layout == mem_row_major)] =
        source.x[e];
  }
}

template <class T, class LayoutA, class LayoutB>
void mma_sync(Accumulator<detail::Wide<T>>& result,
              const fragment<matrix_a, 16, 16, 16, T, LayoutA>& a,
              const fragment<matrix_b, 16, 16, 16, T, LayoutB>& b,
              const Accumulator<detail::Wide<T>>& addend) {
  cellwarp::emulator::exchange_in_warp(~0U, 0);
  if (cellwarp::emulator::exchange_members() != ~0U) {
    cellwarp::emulator::fault("mma_sync needs every lane of the warp");
  }
  for (int e = 0; e < result.num_elements; ++e) {
    detail::Wide<T> sum = addend.x[e];
    for (int k = 0; k < detail::side; ++k) {
      sum += a.operand[e / detail::lane_cols][k] * b.operand[e % detail::lane_cols][k];
    }
    result.x[e] = sum;
  }
}

}  // namespace nvcuda::wmma
