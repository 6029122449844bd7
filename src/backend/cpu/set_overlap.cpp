// Intersections of a sparse set with 512 others at once. The others form a panel that holds one
// cache line of bits for each possible member. Adding up the lines of the sparse set's members, in
// carry-save adders, costs five logic operations a member where a dense bit product would also pay
// for every non-member.

#include <hwy/cache_control.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "backend/cpu/jaccard_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/set_overlap.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr Index line_bytes = 64;
constexpr Index panel_sets = 8 * line_bytes;
static_assert(band_width % panel_sets == 0 && panel_sets % SymmetricTiles::side == 0);

/// Lines are added 16 at a time. Larger groups spill AVX2's registers.
constexpr int group_levels = 4;
constexpr Index group_size = Index{1} << group_levels;
constexpr int max_digits = 3;

using WordTag = hn::CappedTag<std::uint64_t, line_bytes / 8>;
using Words = hn::Vec<WordTag>;

/// One bit for each set of a panel: set s has bit s / 64 of byte s % 64.
struct alignas(line_bytes) Line {
  std::uint64_t words[line_bytes / 8];
};

/// Adds 2^level lines into the low planes of the counters, and returns the carry out of them.
template <int level>
HWY_INLINE Words add_lines(const Line* panel, std::size_t word, const std::uint16_t* members,
                           Words* planes) {
  if constexpr (level == 0) {
    return hn::Load(WordTag(), panel[*members].words + word);
  } else {
    const Words first = add_lines<level - 1>(panel, word, members, planes);
    const Words second = add_lines<level - 1>(panel, word, members + (1 << (level - 1)), planes);
    Words& plane = planes[level - 1];
    const Words odd = hn::Xor(plane, first);
    const Words carry = hn::OrAnd(hn::And(plane, first), odd, second);
    plane = hn::Xor(odd, second);
    return carry;
  }
}

/// `counters[p]` holds bit p of each of the 512 counts.
HWY_INLINE void add_group(const Line* panel, const std::uint16_t* members, Line* counters,
                          int planes) {
  const WordTag tag;
  for (std::size_t word = 0; word < line_bytes / 8; word += hn::Lanes(tag)) {
    Words low[group_levels];
    for (int plane = 0; plane < group_levels; ++plane) {
      low[plane] = hn::Load(tag, counters[plane].words + word);
    }
    Words carry = add_lines<group_levels>(panel, word, members, low);
    for (int plane = 0; plane < group_levels; ++plane) {
      hn::Store(low[plane], tag, counters[plane].words + word);
    }
    for (int plane = group_levels; plane < planes; ++plane) {
      const Words before = hn::Load(tag, counters[plane].words + word);
      hn::Store(hn::Xor(before, carry), tag, counters[plane].words + word);
      carry = hn::And(before, carry);
    }
  }
}

/// Pads the last, partial group with the panel's empty line. `readable` entries may be read.
HWY_INLINE void pad_group(const std::uint16_t* members, Index count, Index readable,
                          std::uint16_t* group) {
  if (readable < group_size) {
    std::fill(std::copy_n(members, count, group), group + group_size, band_width);
    return;
  }
  const hn::CappedTag<std::uint16_t, group_size> tag;
  for (Index i = 0; i < group_size; i += hn::Lanes(tag)) {
    const auto present = hn::FirstN(tag, std::max<Index>(0, count - i));
    const auto padded =
        hn::IfThenElse(present, hn::LoadU(tag, members + i), hn::Set(tag, band_width));
    hn::StoreU(padded, tag, group + i);
  }
}

/// Turns up to 8 planes into one byte for each set, by transposing 8 x 8 bits within each byte.
HWY_INLINE void planes_to_digits(const Line* counters, int planes, Line* digits) {
  const WordTag tag;
  for (std::size_t word = 0; word < line_bytes / 8; word += hn::Lanes(tag)) {
    Words rows[8];
    for (int row = 0; row < 8; ++row) {
      rows[row] = row < planes ? hn::Load(tag, counters[row].words + word) : hn::Zero(tag);
    }
    const auto swap_blocks = [&]<int shift>(std::uint64_t mask) HWY_ATTR {
      for (int row = 0; row < 8; ++row) {
        if ((row & shift) == 0) {
          const Words moved = hn::And(hn::Xor(hn::ShiftRight<shift>(rows[row]), rows[row + shift]),
                                      hn::Set(tag, mask));
          rows[row + shift] = hn::Xor(rows[row + shift], moved);
          rows[row] = hn::Xor(rows[row], hn::ShiftLeft<shift>(moved));
        }
      }
    };
    swap_blocks.template operator()<4>(0x0f0f0f0f0f0f0f0f);
    swap_blocks.template operator()<2>(0x3333333333333333);
    swap_blocks.template operator()<1>(0x5555555555555555);
    for (int row = 0; row < 8; ++row) {
      hn::Store(rows[row], tag, digits[row].words + word);
    }
  }
}

int planes_for(float set_size) {
  return std::max<int>(group_levels, std::bit_width(static_cast<std::uint32_t>(set_size)));
}

/// Compares one panel of sets with blocks of sets, on one thread.
class PanelComparison {
 public:
  PanelComparison(const DeviceSets& sets, SetSimilarity kind, Index first)
      : sets_(sets), kind_(kind), first_(first) {
    std::copy_n(sets.sizes.data() + first, count(), sizes_);
    planes_ = planes_for(*std::max_element(sizes_, sizes_ + panel_sets));
  }

  Index count() const { return std::min(panel_sets, sets_.sizes.size() - first_); }

  /// Calls `visit(set, similarities)` for the sets before `end`, in order, with the similarity of
  /// that set to each of the panel's.
  template <class Visit>
  HWY_INLINE void compare(Index end, Array<Line>& scratch, const Visit& visit) {
    scratch.resize(
        std::max<Index>(std::ssize(scratch), band_width + 1 + std::min(band_width, end) * planes_));
    Line* panel = scratch.data();
    Line* counters = panel + band_width + 1;
    alignas(line_bytes) float similarities[panel_sets];
    for (Index begin = 0; begin < end; begin += band_width) {
      const Index rows = std::min(band_width, end - begin);
      count_shared(sets_.blocks[begin / band_width], rows, panel, counters);
      for (Index row = 0; row < rows; ++row) {
        to_similarities(counters + row * planes_, sets_.sizes[begin + row], similarities);
        visit(begin + row, similarities);
      }
    }
  }

 private:
  void fill_panel(Index band, Line* panel) const {
    const DeviceBinary& block = sets_.blocks[first_ / band_width];
    std::memset(panel, 0, std::min(band_width, block.cols - band * band_width) * line_bytes);
    panel[band_width] = {};
    for (Index set = 0; set < count(); ++set) {
      const auto members = block.entries(band, first_ % band_width + set);
      std::uint8_t* bytes = reinterpret_cast<std::uint8_t*>(panel) + set % line_bytes;
      const std::uint8_t bit = 1 << (set / line_bytes);
      for (const std::uint16_t member : std::span(members.data(), members.size())) {
        bytes[member * line_bytes] |= bit;
      }
    }
  }

  void count_shared(const DeviceBinary& block, Index rows, Line* panel, Line* counters) const {
    const int planes = planes_;
    const std::uint16_t* readable_end = block.indices.data() + block.indices.size();
    std::memset(counters, 0, rows * planes * line_bytes);
    for (Index band = 0; band < block.bands(); ++band) {
      fill_panel(band, panel);
      for (Index row = 0; row < rows; ++row) {
        Line* counts = counters + row * planes;
        for (int plane = 0; plane < planes && row + 1 < rows; ++plane) {
          hwy::Prefetch(counts + planes + plane);
        }
        const auto entries = block.entries(band, row);
        const std::uint16_t* members = entries.data();
        Index left = entries.size();
        for (; left >= group_size; left -= group_size, members += group_size) {
          add_group(panel, members, counts, planes);
        }
        if (left > 0) {
          std::uint16_t group[group_size];
          pad_group(members, left, readable_end - members, group);
          add_group(panel, group, counts, planes);
        }
      }
    }
  }

  void to_similarities(const Line* counters, float size, float* similarities) const {
    Line digits[max_digits][8];
    for (int digit = 0; digit < max_digits; ++digit) {
      if (8 * digit < planes_) {
        planes_to_digits(counters + 8 * digit, planes_ - 8 * digit, digits[digit]);
      }
    }
    const hn::CappedTag<std::int32_t, 16> integers;
    const hn::Rebind<std::uint8_t, decltype(integers)> bytes;
    const hn::Rebind<float, decltype(integers)> floats;
    const auto digit_at = [&](int digit, Index set) HWY_ATTR {
      const auto* source = reinterpret_cast<const std::uint8_t*>(digits[digit]) + set;
      return hn::PromoteTo(integers, hn::LoadU(bytes, source));
    };
    for (Index set = 0; set < panel_sets; set += hn::Lanes(integers)) {
      auto shared = digit_at(0, set);
      if (planes_ > 8) {
        shared = hn::Or(shared, hn::ShiftLeft<8>(digit_at(1, set)));
      }
      if (planes_ > 16) {
        shared = hn::Or(shared, hn::ShiftLeft<16>(digit_at(2, set)));
      }
      // As `set_similarity`, which compilers do not vectorise.
      const auto both = hn::ConvertTo(floats, shared);
      const auto own = hn::Set(floats, size);
      const auto other = hn::LoadU(floats, sizes_ + set);
      const auto divisor = kind_ == SetSimilarity::jaccard ? hn::Sub(hn::Add(own, other), both)
                                                           : hn::Sqrt(hn::Mul(own, other));
      hn::Store(hn::Div(both, hn::Max(divisor, hn::Set(floats, 1))), floats, similarities + set);
    }
  }

  const DeviceSets& sets_;
  SetSimilarity kind_;
  Index first_;
  /// Enough for the panel's largest set, which no intersection exceeds.
  int planes_ = 0;
  float sizes_[panel_sets] = {};
};

}  // namespace

void all_pairs_by_panels(Workers workers, const DeviceSets& sets, SetSimilarity kind,
                         float diagonal, DeviceSpan<float> tiles) {
  constexpr Index side = SymmetricTiles::side;
  const Index panels = ceil_div(sets.sizes.size(), panel_sets);
  std::vector<Array<Line>> scratch(workers.count);
  parallel_for(workers, panels, [&](Index task, int worker) HWY_ATTR {
    // The last panel has the most sets above it, so it starts first.
    const Index first = (panels - 1 - task) * panel_sets;
    PanelComparison panel(sets, kind, first);
    const Index end = first + panel.count();
    panel.compare(end, scratch[worker], [&](Index set, float* similarities) HWY_ATTR {
      if (set >= first) {
        similarities[set - first] = diagonal;
      }
      for (Index col = std::max(first, set / side * side); col < end; col += side) {
        std::copy_n(similarities + (col - first), side, &tiles[SymmetricTiles::offset(set, col)]);
      }
    });
  });
}

void nearest_by_panels(Workers workers, const DeviceSets& sets,
                       DeviceMatrix<std::int32_t> neighbors, DeviceMatrix<float> similarities) {
  const Index k = neighbors.cols();
  std::vector<Array<Line>> scratch(workers.count);
  parallel_ranges(
      workers, sets.sizes.size(), panel_sets, [&](Index first, Index end, int worker) HWY_ATTR {
        for (Index set = first; set < end; ++set) {
          std::fill_n(neighbors.row(set), k, -1);
          std::fill_n(similarities.row(set), k, 0.0F);
        }
        alignas(line_bytes) float weakest[panel_sets] = {};
        const hn::CappedTag<float, 16> tag;
        const auto lanes = static_cast<Index>(hn::Lanes(tag));
        const auto offer = [&](Index other, const float* offered) HWY_ATTR {
          for (Index start = 0; start < panel_sets; start += lanes) {
            if (hn::AllFalse(
                    tag, hn::Gt(hn::Load(tag, offered + start), hn::Load(tag, weakest + start)))) {
              continue;
            }
            for (Index i = start; i < start + lanes; ++i) {
              if (offered[i] > weakest[i] && first + i != other) {
                insert_neighbor(static_cast<std::int32_t>(other), offered[i], k,
                                neighbors.row(first + i), similarities.row(first + i));
                weakest[i] = similarities(first + i, k - 1);
              }
            }
          }
        };
        PanelComparison(sets, SetSimilarity::jaccard, first)
            .compare(sets.sizes.size(), scratch[worker], offer);
      });
}

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(all_pairs_by_panels);
HWY_EXPORT(nearest_by_panels);

void compare_all_pairs(Workers workers, const DeviceSets& sets, SetSimilarity kind, float diagonal,
                       DeviceSpan<float> tiles) {
  HWY_DYNAMIC_DISPATCH(all_pairs_by_panels)(workers, sets, kind, diagonal, tiles);
}

void jaccard_nearest(Workers workers, const DeviceSets& sets, DeviceMatrix<std::int32_t> neighbors,
                     DeviceMatrix<float> similarities) {
  HWY_DYNAMIC_DISPATCH(nearest_by_panels)(workers, sets, neighbors, similarities);
}

}  // namespace cellwarp::cpu
#endif
