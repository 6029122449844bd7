#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cpu/score_panel.hpp"
#include "core/random.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/score_routes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

namespace {

using Shorts = hn::ScalableTag<std::int16_t>;
using Ints = hn::Repartition<std::int32_t, Shorts>;
using HalfShorts = hn::Rebind<std::int16_t, Ints>;
constexpr Index short_lanes = hn::MaxLanes(Shorts());
constexpr Index int_lanes = hn::MaxLanes(Ints());
constexpr Index row_vectors = panel_width / short_lanes;
static_assert(panel_width % (2 * short_lanes) == 0);

/// A row of a panel, held in registers.
struct Row {
  HWY_INLINE explicit Row(const std::int16_t* source) {
    for (Index k = 0; k < row_vectors; ++k) {
      parts[k] = hn::Load(Shorts(), source + k * short_lanes);
    }
  }
  HWY_INLINE void add(const Row& other) {
    for (Index k = 0; k < row_vectors; ++k) {
      parts[k] = hn::Add(parts[k], other.parts[k]);
    }
  }
  HWY_INLINE void subtract(const Row& other) {
    for (Index k = 0; k < row_vectors; ++k) {
      parts[k] = hn::Sub(parts[k], other.parts[k]);
    }
  }
  HWY_INLINE void add_fraction(const Row& other, std::int16_t weight) {
    for (Index k = 0; k < row_vectors; ++k) {
      parts[k] = hn::Add(parts[k], hn::MulFixedPoint15(other.parts[k], hn::Set(Shorts(), weight)));
    }
  }
  HWY_INLINE void store(std::int16_t* target) const {
    for (Index k = 0; k < row_vectors; ++k) {
      hn::Store(parts[k], Shorts(), target + k * short_lanes);
    }
  }

  hn::Vec<Shorts> parts[row_vectors];
};

void score_differences(const ScanPlan& plan, const std::int16_t* rounded, std::int16_t* scores) {
  const DonorIndex* donor = plan.difference_donors.data();
  for (const DifferenceStep step : plan.differences) {
    Row sum(scores + step.parent * panel_width);
    for (const DonorIndex* end = donor + step.added; donor != end; ++donor) {
      sum.add(Row(rounded + *donor * panel_width));
    }
    for (const DonorIndex* end = donor + step.removed; donor != end; ++donor) {
      sum.subtract(Row(rounded + *donor * panel_width));
    }
    sum.store(scores + step.row * panel_width);
  }
}

// A table entry is a byte, which halves the loads that bound this route. Each 16-bit lane holds two
// vectors' bytes. Adding the lanes whole, and their high bytes apart, gives both sums.
using Words = hn::RebindToUnsigned<Shorts>;
constexpr Index entry_vectors = row_vectors / 2;
constexpr Index entry_shorts = panel_width / 2;
constexpr int entry_middle = 128;

HWY_INLINE hn::Vec<Shorts> shift_down(hn::Vec<Shorts> values, int bits) {
  return hn::BitCast(Shorts(), hn::ShiftRightSame(hn::BitCast(Words(), values), bits));
}

/// The low bits that every entry must lose to fit a byte.
int entry_shift(const ScorePanel& panel) {
  auto largest = hn::Zero(Shorts());
  for (Index first = 0; first < panel.rounded.rows(); first += donors_per_table) {
    for (Index lane = 0; lane < panel_width; lane += short_lanes) {
      auto reach = hn::Zero(Shorts());
      for (Index donor = first; donor < first + donors_per_table; ++donor) {
        reach = hn::Add(reach, hn::Abs(hn::Load(Shorts(), &panel.rounded(donor, lane))));
      }
      largest = hn::Max(largest, reach);
    }
  }
  HWY_ALIGN std::int16_t lanes[short_lanes];
  hn::Store(largest, Shorts(), lanes);
  int shift = 0;
  while (*std::max_element(lanes, lanes + short_lanes) > (entry_middle - 1) << shift) {
    ++shift;
  }
  return shift;
}

HWY_INLINE void store_entry(const Row& sum, int shift, std::int16_t* entry) {
  for (Index k = 0; k < entry_vectors; ++k) {
    const auto high = hn::ShiftLeft<8>(shift_down(sum.parts[entry_vectors + k], shift));
    hn::Store(hn::Or(shift_down(sum.parts[k], shift), high), Shorts(), entry + k * short_lanes);
  }
}

/// Entry e is `start` plus five donors' rows, each times one less than its digit of e in base 3.
void build_table(const std::int16_t* rows, int start, int shift, std::int16_t* table) {
  constexpr Index partial_rows = table_rows / 3;
  HWY_ALIGN std::int16_t partial[partial_rows * panel_width];
  std::fill_n(partial, panel_width, static_cast<std::int16_t>(start));
  Row lowest(partial);
  for (Index donor = 0; donor < donors_per_table; ++donor) {
    lowest.subtract(Row(rows + donor * panel_width));
  }
  lowest.store(partial);
  for (Index filled = 1; filled < partial_rows; filled *= 3, rows += panel_width) {
    const Row copy(rows);
    for (Index entry = filled; entry < 3 * filled; ++entry) {
      Row sum(partial + (entry - filled) * panel_width);
      sum.add(copy);
      sum.store(partial + entry * panel_width);
    }
  }
  const Row copy(rows);
  for (Index entry = 0; entry < partial_rows; ++entry) {
    Row sum(partial + entry * panel_width);
    for (Index copies = 0; copies < 3; ++copies) {
      store_entry(sum, shift, table + (entry + copies * partial_rows) * entry_shorts);
      sum.add(copy);
    }
  }
}

HWY_INLINE void add_entries(const std::int16_t* tables, const std::uint64_t* keys,
                            std::int16_t* scores) {
  Row sum(scores);
  for (Index table = 0; table < tables_per_pass; ++table) {
    const std::uint64_t offset =
        keys[table / tables_per_key] >> (16 * (table % tables_per_key)) & 0xffff;
    for (Index k = 0; k < entry_vectors; ++k) {
      const auto entry = hn::Load(Shorts(), tables + 4 * offset + k * short_lanes);
      sum.parts[k] = hn::Add(sum.parts[k], entry);
      sum.parts[entry_vectors + k] = hn::Add(sum.parts[entry_vectors + k], shift_down(entry, 8));
    }
  }
  sum.store(scores);
}

void score_by_tables(ScorePanel& panel, const ScanPlan& plan) {
  const std::span<const std::int32_t> targets = plan.table_targets;
  std::int16_t* tables = panel.scratch.data();
  std::int16_t* scores = panel.scores.data();
  for (const std::int32_t target : targets) {
    std::fill_n(scores + target * panel_width, panel_width, 0);
  }
  const int shift = entry_shift(panel);
  for (Index pass = 0; pass < plan.table_keys.rows(); ++pass) {
    for (Index table = 0; table < tables_per_pass; ++table) {
      // A random offset makes each table's rounding unbiased, and independent of the others'.
      const Index number = pass * tables_per_pass + table;
      const auto dither = static_cast<int>(mix_bits(number + 1) % (1U << shift));
      build_table(&panel.rounded(number * donors_per_table, 0), (entry_middle << shift) + dither,
                  shift, tables + table * table_rows * entry_shorts);
    }
    const std::uint64_t* keys = &plan.table_keys(pass, 0);
    for (const std::int32_t target : targets) {
      add_entries(tables, keys, scores + target * panel_width);
      keys += keys_per_pass;
    }
  }

  const Index table_count = plan.table_keys.rows() * tables_per_pass;
  const auto middles = hn::Set(Shorts(), static_cast<std::int16_t>(entry_middle * table_count));
  for (const std::int32_t target : targets) {
    Row sum(scores + target * panel_width);
    for (Index k = 0; k < entry_vectors; ++k) {
      sum.parts[k] = hn::Sub(sum.parts[k], hn::ShiftLeft<8>(sum.parts[entry_vectors + k]));
    }
    for (auto& part : sum.parts) {
      part = hn::ShiftLeftSame(hn::Sub(part, middles), shift);
    }
    sum.store(scores + target * panel_width);
  }
  // Each table's error has a standard deviation of at most half a step; this is six of their sum's.
  panel.table_slack =
      3 * static_cast<float>(1 << shift) * std::sqrt(static_cast<float>(table_count));
}

void add_remainders(const ScanPlan& plan, const std::int16_t* rounded, std::int16_t* scores) {
  const Remainder* remainder = plan.remainders.data();
  for (const RemainderStep step : plan.remainder_steps) {
    Row sum(scores + step.row * panel_width);
    for (const Remainder* end = remainder + step.count; remainder != end; ++remainder) {
      sum.add_fraction(Row(rounded + remainder->donor * panel_width), remainder->weight);
    }
    sum.store(scores + step.row * panel_width);
  }
}

/// Two vectors of 32-bit sums for each of four variants. `pairs` holds, for each pair of donors,
/// their interleaved values in those columns.
HWY_INLINE void product_tile(const std::int16_t* weights, Index donors, const std::int16_t* pairs,
                             std::int16_t* const* targets, Index column) {
  hn::Vec<Ints> sums[product_tile_rows][2];
  hn::Vec<Ints> spare[product_tile_rows][2];
  for (Index r = 0; r < product_tile_rows; ++r) {
    sums[r][0] = sums[r][1] = spare[r][0] = spare[r][1] = hn::Zero(Ints());
  }
  // GCC copies every sum once for each turn of this loop, so it gets fewer turns.
#pragma GCC unroll 4
  for (Index donor = 0; donor < donors; donor += 2, pairs += 2 * short_lanes) {
    const hn::Vec<Shorts> values[2] = {hn::Load(Shorts(), pairs),
                                       hn::Load(Shorts(), pairs + short_lanes)};
    for (Index r = 0; r < product_tile_rows; ++r) {
      std::int32_t both = 0;
      std::memcpy(&both, weights + r * donors + donor, sizeof both);
      const auto weight = hn::BitCast(Shorts(), hn::Set(Ints(), both));
      for (Index k = 0; k < 2; ++k) {
        sums[r][k] =
            hn::ReorderWidenMulAccumulate(Ints(), weight, values[k], sums[r][k], spare[r][k]);
      }
    }
  }
  for (Index r = 0; r < product_tile_rows; ++r) {
    for (Index k = 0; k < 2; ++k) {
      const auto sum = hn::RearrangeToOddPlusEven(sums[r][k], spare[r][k]);
      hn::Store(hn::DemoteTo(HalfShorts(), hn::ShiftRight<product_weight_bits>(sum)), HalfShorts(),
                targets[r] + column + k * int_lanes);
    }
  }
}

void score_by_products(const ScanPlan& plan, const std::int16_t* rounded, std::int16_t* pairs,
                       std::int16_t* scores) {
  const Index donors = plan.product_weights.cols();
  for (Index column = 0; column < panel_width; column += short_lanes) {
    for (Index donor = 0; donor < donors; donor += 2) {
      const std::int16_t* even = rounded + donor * panel_width + column;
      hn::StoreInterleaved2(hn::Load(Shorts(), even), hn::Load(Shorts(), even + panel_width),
                            Shorts(), pairs + column * donors + donor * short_lanes);
    }
  }
  HWY_ALIGN std::int16_t unused[panel_width];
  const Index count = std::ssize(plan.product_targets);
  for (Index first = 0; first < count; first += product_tile_rows) {
    std::int16_t* targets[product_tile_rows];
    for (Index r = 0; r < product_tile_rows; ++r) {
      targets[r] =
          first + r < count ? scores + plan.product_targets[first + r] * panel_width : unused;
    }
    for (Index column = 0; column < panel_width; column += short_lanes) {
      product_tile(&plan.product_weights(first, 0), donors, pairs + column * donors, targets,
                   column);
    }
  }
}

}  // namespace

void score_panel(ScorePanel& panel, const ScanPlan& plan) {
  const std::int16_t* rounded = panel.rounded.data();
  std::int16_t* scores = panel.scores.data();
  // In this order, because a parent may be scored by tables and must not yet have its remainders.
  if (!plan.table_targets.empty()) {
    score_by_tables(panel, plan);
  }
  score_differences(plan, rounded, scores);
  add_remainders(plan, rounded, scores);
  if (!plan.product_targets.empty()) {
    score_by_products(plan, rounded, panel.scratch.data(), scores);
  }
}

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(score_panel);

void score_panel(ScorePanel& panel, const ScanPlan& plan) {
  panel.scores.resize((plan.size() + 1) * panel_width);
  std::fill_n(panel.scores.end() - panel_width, panel_width, 0);
  HWY_DYNAMIC_DISPATCH(score_panel)(panel, plan);
}

}  // namespace cellwarp::cpu
#endif
