#include "backend/cpu/neighbors/screen.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/neighbors/screen.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A tile's sums, two vectors per row, and its operands fill the 16 or 32 vector registers.
constexpr Index tile_rows = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 6 : 10;

/// Products of codes that are stored two to a `Lane`.
template <class Lane>
struct Products {
  using Tag = hn::ScalableTag<Lane>;
  using Vector = hn::Vec<Tag>;
  using Tile = Vector[tile_rows][2];
  static constexpr Tag tag{};
  static constexpr Index lanes = hn::MaxLanes(tag);
  static constexpr Index tile_columns = 2 * lanes;
  static_assert(panel_width % tile_columns == 0);

  /// Fills the lanes with a word that repeats one lane. A load alone can do that for 32 bits.
  static HWY_INLINE Vector broadcast(std::uint32_t word) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(tag, static_cast<Lane>(word));
#else
    return hn::BitCast(tag, hn::Set(hn::Repartition<std::uint32_t, Tag>(), word));
#endif
  }

  static HWY_INLINE std::uint32_t repeat(std::int32_t value) {
    return sizeof(Lane) == 2 ? (value & 0xffffU) * 0x10001U : value;
  }

  /// In each lane, the dot product of a pair of unsigned codes with a pair of signed codes.
  /// Highway 1.0 has no operation for x86's instructions that do just this.
  static HWY_INLINE Vector multiply_pairs(Vector left, Vector right) {
    constexpr bool narrow = sizeof(Lane) == 2;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    return Vector{narrow ? _mm512_maddubs_epi16(left.raw, right.raw)
                         : _mm512_madd_epi16(left.raw, right.raw)};
#elif HWY_TARGET == HWY_AVX2
    return Vector{narrow ? _mm256_maddubs_epi16(left.raw, right.raw)
                         : _mm256_madd_epi16(left.raw, right.raw)};
#elif HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_SSSE3
    return Vector{narrow ? _mm_maddubs_epi16(left.raw, right.raw)
                         : _mm_madd_epi16(left.raw, right.raw)};
#else
    constexpr int bits = narrow ? 8 : 16;
    const Vector low_bits = hn::Set(tag, (1 << bits) - 1);
    return (left & low_bits) * hn::ShiftRight<bits>(hn::ShiftLeft<bits>(right)) +
           (hn::ShiftRight<bits>(left) & low_bits) * hn::ShiftRight<bits>(right);
#endif
  }

  /// Sums may wrap around on the way, but end within the lane's range.
  static HWY_INLINE void multiply(const std::uint32_t* const* rows, const Lane* columns,
                                  Index pairs, Tile& sums) {
    for (Index r = 0; r < tile_rows; ++r) {
      sums[r][0] = hn::Load(tag, columns);
      sums[r][1] = hn::Load(tag, columns + lanes);
    }
    for (Index pair = 0; pair < pairs; ++pair) {
      columns += panel_width;
      const Vector first = hn::Load(tag, columns);
      const Vector second = hn::Load(tag, columns + lanes);
      for (Index r = 0; r < tile_rows; ++r) {
        const Vector left = broadcast(rows[r][pair]);
        sums[r][0] += multiply_pairs(left, first);
        sums[r][1] += multiply_pairs(left, second);
      }
    }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
    // Without this, GCC keeps each 32-bit sum in two registers, and spills them in the loop.
    for (Index r = 0; r < tile_rows; ++r) {
      asm("" : "+v"(sums[r][0].raw), "+v"(sums[r][1].raw));
    }
#endif
  }

  /// 16-bit lanes saturate, which only raises a score; 32-bit lanes have room to spare.
  static HWY_INLINE Vector score(Vector product, Vector penalty) {
    if constexpr (sizeof(Lane) == 2) {
      return hn::SaturatedSub(product, penalty);
    } else {
      return product - penalty;
    }
  }
};

/// The highest value that at least `count` scores reach, or the lowest lane value.
template <class Lane>
Index score_of_rank(const Lane* scores, Index size, Index count) {
  using P = Products<Lane>;
  Index reached = std::numeric_limits<Lane>::min();
  for (Index step = -reached; step > 0; step /= 2) {
    const auto trial = hn::Set(P::tag, static_cast<Lane>(reached + step - 1));
    auto above = hn::Zero(P::tag);
    for (Index j = 0; j < size; j += P::lanes) {
      above -= hn::VecFromMask(P::tag, hn::Load(P::tag, scores + j) > trial);
    }
    reached += hn::GetLane(hn::SumOfLanes(P::tag, above)) >= count ? step : 0;
  }
  return reached;
}

/// Ranks the codes v by u.v - |v|^2 / 2, which is (|u|^2 - |u - v|^2) / 2.
template <class Lane>
void seed_reach_as(const CodedBlock& block, Index k, double* reach) {
  using P = Products<Lane>;
  constexpr Lane lowest = std::numeric_limits<Lane>::min();
  // Covers the halving of the norms, and their rounding to float32.
  constexpr double slack = sizeof(Lane) == 2 ? 1 : 64;
  const Index width = round_up(block.size(), P::tile_columns);
  Array<Lane> half_norms(width);
  for (Index j = 0; j < width; ++j) {
    half_norms[j] = static_cast<Lane>(block.norms[j] / 2);
  }

  Matrix<Lane> scores(tile_rows, width);
  for (Index first = 0; first < block.size(); first += tile_rows) {
    const std::uint32_t* rows[tile_rows];
    for (Index r = 0; r < tile_rows; ++r) {
      rows[r] = &block.rows[std::min(first + r, block.size() - 1) * block.pairs];
    }
    for (Index column = 0; column < width; column += P::tile_columns) {
      typename P::Tile sums;
      P::multiply(rows, block.column<Lane>(column), block.pairs, sums);
      for (Index half = 0; half < 2; ++half) {
        const Index j = column + half * P::lanes;
        for (Index r = 0; r < tile_rows; ++r) {
          const auto score = P::score(sums[r][half], hn::Load(P::tag, &half_norms[j]));
          hn::Store(score, P::tag, &scores(r, j));
        }
      }
    }
    for (Index r = 0; r < std::min(tile_rows, block.size() - first); ++r) {
      std::ranges::fill(scores.row(r).subspan(block.size()), lowest);
      const Index score = score_of_rank(&scores(r, 0), width, k + 1);  // one is the point itself
      const double square = block.norms[first + r] - 2 * static_cast<double>(score) + slack;
      reach[first + r] =
          score == lowest ? HUGE_VAL : block.step * std::sqrt(square) + 2 * block.error;
    }
  }
}

/// The left side of one tile. Rows past the last active one repeat it.
struct TileRows {
  const std::uint32_t* codes[tile_rows];
  std::uint32_t penalties[tile_rows];
  std::uint32_t thresholds[tile_rows];
};

template <class Lane>
HWY_INLINE TileRows gather_rows(const BlockSide& side, Index first) {
  TileRows rows;
  for (Index r = 0; r < tile_rows; ++r) {
    const Index point = side.active[std::min(first + r, std::ssize(side.active) - 1)];
    rows.codes[r] = &side.block->rows[point * side.block->pairs];
    rows.penalties[r] = Products<Lane>::repeat(side.penalties[point]);
    rows.thresholds[r] = Products<Lane>::repeat(side.thresholds[point]);
  }
  return rows;
}

/// The right side of a comparison, and what one row of tiles found in it.
template <class Lane>
struct TileColumns {
  explicit TileColumns(const BlockSide& side)
      : block(*side.block),
        penalties(side.penalties.begin(), side.penalties.end()),
        thresholds(side.thresholds.begin(), side.thresholds.end()),
        hits(block.padded_size(), 0) {}

  const CodedBlock& block;
  Array<Lane> penalties;
  Array<Lane> thresholds;
  /// For each column, bit r is set if the pair with row r of the tile passed.
  Array<Lane> hits;
};

/// Records hits as bits, since about every other tile has one and a branch would be mispredicted.
template <class Lane>
HWY_NOINLINE void mark_hits(const TileRows& rows, TileColumns<Lane>& columns, Index begin,
                            Index end) {
  using P = Products<Lane>;
  const auto all_rows = hn::Set(P::tag, (1 << tile_rows) - 1);
  for (Index column = begin; column < end; column += P::tile_columns) {
    typename P::Tile sums;
    P::multiply(rows.codes, columns.block.template column<Lane>(column), columns.block.pairs, sums);
    for (Index half = 0; half < 2; ++half) {
      const Index j = column + half * P::lanes;
      const auto penalty = hn::Load(P::tag, &columns.penalties[j]);
      const auto threshold = hn::Load(P::tag, &columns.thresholds[j]);
      auto misses = hn::Zero(P::tag);
      for (Index r = tile_rows - 1; r >= 0; --r) {
        const auto for_row = P::score(sums[r][half], penalty) < P::broadcast(rows.thresholds[r]);
        const auto for_column =
            P::score(sums[r][half], P::broadcast(rows.penalties[r])) < threshold;
        misses = misses + misses - hn::VecFromMask(P::tag, hn::And(for_row, for_column));
      }
      hn::Store(misses ^ all_rows, P::tag, &columns.hits[j]);
    }
  }
}

/// One bit for each of a panel's columns that has a hit.
template <class Lane>
HWY_INLINE std::uint64_t columns_with_hits(const Lane* hits) {
  using P = Products<Lane>;
  std::uint64_t empty = 0;
  for (Index j = 0; j < panel_width; j += P::lanes) {
    std::uint64_t bits = 0;
    hn::StoreMaskBits(P::tag, hn::Load(P::tag, hits + j) == hn::Zero(P::tag),
                      reinterpret_cast<std::uint8_t*>(&bits));
    empty |= bits << j;
  }
  return ~empty;
}

/// Appends the hits of the rows `points` in the columns from `begin` to `end`, leaving out padding
/// and, within one block, the lower triangle.
template <class Lane>
HWY_INLINE void list_hits(std::span<const std::int32_t> points, const Lane* hits, Index begin,
                          Index end, bool same_block, Array<PointPair>& pairs) {
  const Index real_rows = std::ssize(points);
  Index count = std::ssize(pairs);
  pairs.resize(count + tile_rows * std::max<Index>(0, end - begin + panel_width));
  PointPair* found = pairs.data();
  for (Index panel = begin; panel < end; panel += panel_width) {
    for (auto marked = columns_with_hits(hits + panel); marked != 0; marked &= marked - 1) {
      const auto column = static_cast<std::int32_t>(panel + std::countr_zero(marked));
      for (unsigned rows = hits[column]; rows != 0; rows &= rows - 1) {
        const Index r = std::countr_zero(rows);
        const std::int32_t row = points[std::min(r, real_rows - 1)];
        found[count] = {row, column};
        count += (r < real_rows) & (column < end) & (!same_block | (row < column));
      }
    }
  }
  pairs.resize(count);
}

template <class Lane>
void screen_pairs_as(const BlockSide& rows, const BlockSide& columns, Array<PointPair>& pairs) {
  constexpr Index cached_bytes = 128 << 10;
  const Index panel_bytes = columns.block->pairs * panel_width * Index{sizeof(Lane)};
  const Index stretch = ceil_div(cached_bytes, panel_bytes) * panel_width;
  const bool same_block = rows.block == columns.block;
  const Index active = std::ssize(rows.active);
  TileColumns<Lane> right(columns);
  pairs.clear();
  for (Index start = 0; start < right.block.size(); start += stretch) {
    const Index end = std::min(right.block.size(), start + stretch);
    for (Index first = 0; first < active; first += tile_rows) {
      const auto points =
          std::span(rows.active).subspan(first, std::min(tile_rows, active - first));
      const Index diagonal = same_block ? points[0] / panel_width * panel_width : 0;
      const Index begin = std::max(start, diagonal);
      mark_hits(gather_rows<Lane>(rows, first), right, begin, end);
      list_hits(points, right.hits.data(), begin, end, same_block, pairs);
    }
  }
}

void seed_reach(const CodedBlock& block, Index k, double* reach) {
  if (block.wide) {
    seed_reach_as<std::int32_t>(block, k, reach);
  } else {
    seed_reach_as<std::int16_t>(block, k, reach);
  }
}

void screen_pairs(const BlockSide& rows, const BlockSide& columns, Array<PointPair>& pairs) {
  if (rows.block->wide) {
    screen_pairs_as<std::int32_t>(rows, columns, pairs);
  } else {
    screen_pairs_as<std::int16_t>(rows, columns, pairs);
  }
}

}  // namespace
}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(seed_reach);
HWY_EXPORT(screen_pairs);

void seed_reach(const CodedBlock& block, Index k, double* reach) {
  HWY_DYNAMIC_DISPATCH(seed_reach)(block, k, reach);
}

void screen_pairs(const BlockSide& rows, const BlockSide& columns, Array<PointPair>& pairs) {
  HWY_DYNAMIC_DISPATCH(screen_pairs)(rows, columns, pairs);
}

}  // namespace cellwarp::cpu
#endif
