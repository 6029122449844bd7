// Included once for each instruction set, after hwy/highway.h.
#if defined(CELLWARP_TILE_ROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef CELLWARP_TILE_ROW_INL
#undef CELLWARP_TILE_ROW_INL
#else
#define CELLWARP_TILE_ROW_INL
#endif

#include <hwy/highway.h>

#include "backend/cpu/residual_kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// `columns` floats held in vector registers. Loads and stores need aligned memory.
template <Index columns>
struct FloatRow {
  using Tag = hn::CappedTag<float, 16>;
  static constexpr Index lanes = hn::MaxLanes(Tag());
  static constexpr Index vectors = columns / lanes;
  static_assert(columns % lanes == 0);

  hn::Vec<Tag> parts[vectors];

  static HWY_INLINE FloatRow zero() {
    FloatRow row;
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      row.parts[v] = hn::Zero(Tag());
    }
    return row;
  }

  static HWY_INLINE FloatRow load(const float* values) {
    FloatRow row;
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      row.parts[v] = hn::Load(Tag(), values + v * lanes);
    }
    return row;
  }

  HWY_INLINE void store(float* values) const {
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      hn::Store(parts[v], Tag(), values + v * lanes);
    }
  }

  HWY_INLINE void add_to(double* totals) const {
    alignas(64) float values[columns];
    store(values);
#pragma omp simd
    for (Index column = 0; column < columns; ++column) {
      totals[column] += values[column];
    }
  }

  HWY_INLINE void add_product(const FloatRow& a, const FloatRow& b) {
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      parts[v] = hn::MulAdd(a.parts[v], b.parts[v], parts[v]);
    }
  }

  HWY_INLINE void add_product(float factor, const FloatRow& row) {
    const auto factors = hn::Set(Tag(), factor);
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      parts[v] = hn::MulAdd(factors, row.parts[v], parts[v]);
    }
  }

  HWY_INLINE FloatRow operator+(const FloatRow& other) const {
    FloatRow row;
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      row.parts[v] = hn::Add(parts[v], other.parts[v]);
    }
    return row;
  }

  HWY_INLINE FloatRow operator-(const FloatRow& other) const {
    FloatRow row;
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      row.parts[v] = hn::Sub(parts[v], other.parts[v]);
    }
    return row;
  }

  HWY_INLINE FloatRow operator*(const FloatRow& other) const {
    FloatRow row;
#pragma GCC unroll 8
    for (Index v = 0; v < vectors; ++v) {
      row.parts[v] = hn::Mul(parts[v], other.parts[v]);
    }
    return row;
  }
};

using TileRow = FloatRow<tile_columns>;

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
