#include "backend/cpu/score_panel.hpp"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/score_panel.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

namespace {

using Shorts = hn::ScalableTag<std::int16_t>;
using Ints = hn::Repartition<std::int32_t, Shorts>;
using Floats = hn::Repartition<float, Shorts>;
using HalfShorts = hn::Rebind<std::int16_t, Ints>;
constexpr Index short_lanes = hn::MaxLanes(Shorts());
constexpr Index float_lanes = hn::MaxLanes(Floats());
constexpr Index row_vectors = panel_width / short_lanes;
static_assert(panel_width % short_lanes == 0);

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

/// Entry e is the sum of five donors' rows, each as many times as its digit of e in base 3.
void build_table(const std::int16_t* rows, std::int16_t* table) {
  std::fill_n(table, panel_width, 0);
  Index filled = 1;
  for (Index donor = 0; donor < donors_per_table; ++donor, filled *= 3) {
    const Row copy(rows + donor * panel_width);
    for (Index entry = 0; entry < filled; ++entry) {
      Row sum(table + entry * panel_width);
      sum.add(copy);
      sum.store(table + (entry + filled) * panel_width);
      sum.add(copy);
      sum.store(table + (entry + 2 * filled) * panel_width);
    }
  }
}

void score_by_tables(const ScanPlan& plan, const std::int16_t* rounded, std::int16_t* tables,
                     std::int16_t* scores) {
  const std::span<const std::int32_t> targets = plan.table_targets;
  for (const std::int32_t target : targets) {
    std::fill_n(scores + target * panel_width, panel_width, 0);
  }
  for (Index pass = 0; pass < plan.table_keys.rows(); ++pass) {
    for (Index table = 0; table < tables_per_pass; ++table) {
      const Index first_donor = pass * donors_per_pass + table * donors_per_table;
      build_table(rounded + first_donor * panel_width, tables + table * table_rows * panel_width);
    }
    const std::uint64_t* keys = &plan.table_keys(pass, 0);
    for (const std::int32_t target : targets) {
      const std::uint64_t key = *keys++;
      Row sum(scores + target * panel_width);
      for (Index table = 0; table < tables_per_pass; ++table) {
        sum.add(Row(tables + (key >> (16 * table) & 0xffff) * 4));
      }
      sum.store(scores + target * panel_width);
    }
  }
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
                targets[r] + column + k * float_lanes);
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

HWY_INLINE hn::Vec<Floats> bound(const std::int16_t* scores, float gain, float margin) {
  const auto size = hn::Abs(hn::PromoteTo(Ints(), hn::Load(HalfShorts(), scores)));
  return hn::MulAdd(hn::ConvertTo(Floats(), size), hn::Set(Floats(), gain),
                    hn::Set(Floats(), margin));
}

}  // namespace

float squared_length(const ScorePanel& panel, Index vector) {
  constexpr Index parts = ScorePanel::vector_padding / float_lanes;
  hn::Vec<Floats> sums[parts];
  for (auto& sum : sums) {
    sum = hn::Zero(Floats());
  }
  for (Index donor = 0; donor < panel.donors; donor += parts * float_lanes) {
    for (Index k = 0; k < parts; ++k) {
      const auto values = hn::Load(Floats(), &panel.vectors(vector, donor + k * float_lanes));
      sums[k] = hn::MulAdd(values, values, sums[k]);
    }
  }
  for (Index k = 1; k < parts; ++k) {
    sums[0] = hn::Add(sums[0], sums[k]);
  }
  return hn::GetLane(hn::SumOfLanes(Floats(), sums[0]));
}

void round_panel(ScorePanel& panel, const float* factors) {
  const hn::FixedTag<float, 4> four;
  const hn::FixedTag<double, 2> two;
  const hn::FixedTag<std::int16_t, 4> four_shorts;
  const Index stride = panel.vectors.cols();
  const Index donors = panel.donors;
  for (Index lane = 0; lane < panel_width; lane += 4) {
    const float* source = &panel.vectors(lane, 0);
    std::int16_t* target = &panel.rounded(0, lane);
    const auto factor = hn::LoadU(four, factors + lane);
    auto sum = hn::Zero(four);
    auto emitted = hn::NearestInt(sum);
    for (Index donor = 0; donor < donors; donor += 4) {
      // Transposes four vectors by four donors.
      hn::Vec<decltype(two)> halves[2][2];
      for (Index pair = 0; pair < 2; ++pair) {
        const auto first = hn::Load(four, source + 2 * pair * stride + donor);
        const auto second = hn::Load(four, source + (2 * pair + 1) * stride + donor);
        halves[0][pair] = hn::BitCast(two, hn::InterleaveLower(four, first, second));
        halves[1][pair] = hn::BitCast(two, hn::InterleaveUpper(four, first, second));
      }
      for (Index i = 0; i < 4; ++i) {
        const auto* half = halves[i / 2];
        const auto values = i % 2 == 0 ? hn::InterleaveLower(two, half[0], half[1])
                                       : hn::InterleaveUpper(two, half[0], half[1]);
        sum = hn::Add(sum, hn::BitCast(four, values));
        const auto total = hn::NearestInt(hn::Mul(sum, factor));
        hn::Store(hn::DemoteTo(four_shorts, hn::Sub(total, emitted)), four_shorts,
                  target + (donor + i) * panel_width);
        emitted = total;
      }
    }
  }
}

void score_panel(ScorePanel& panel, const ScanPlan& plan) {
  const std::int16_t* rounded = panel.rounded.data();
  std::int16_t* scores = panel.scores.data();
  // In this order, because a parent may be scored by tables and must not yet have its remainders.
  if (!plan.table_targets.empty()) {
    score_by_tables(plan, rounded, panel.scratch.data(), scores);
  }
  score_differences(plan, rounded, scores);
  add_remainders(plan, rounded, scores);
  if (!plan.product_targets.empty()) {
    score_by_products(plan, rounded, panel.scratch.data(), scores);
  }
}

void largest_bounds(const ScorePanel& panel, const ScanPlan& plan, Index first, Index count,
                    float* bounds) {
  constexpr Index vectors = panel_width / float_lanes;
  hn::Vec<Floats> largest[vectors];
  for (Index k = 0; k < vectors; ++k) {
    largest[k] = hn::Zero(Floats());
  }
  for (Index row = first; row < first + count; ++row) {
    const std::int16_t* scores = panel.scores.data() + row * panel_width;
    for (Index k = 0; k < vectors; ++k) {
      largest[k] =
          hn::Max(largest[k], bound(scores + k * float_lanes, plan.gains[row], plan.margins[row]));
    }
  }
  for (Index k = 0; k < vectors; ++k) {
    hn::StoreU(largest[k], Floats(), bounds + k * float_lanes);
  }
}

void bounds_reaching(const ScorePanel& panel, const ScanPlan& plan, float threshold,
                     std::uint64_t* masks) {
  for (Index row = 0; row < plan.size(); ++row) {
    const std::int16_t* scores = panel.scores.data() + row * panel_width;
    std::uint64_t mask = 0;
    for (Index lane = 0; lane < panel_width; lane += float_lanes) {
      const auto bounds = bound(scores + lane, plan.gains[row], plan.margins[row]);
      std::uint8_t bits[8] = {};
      hn::StoreMaskBits(Floats(), hn::Ge(bounds, hn::Set(Floats(), threshold)), bits);
      mask |= (bits[0] | std::uint64_t{bits[1]} << 8) << lane;
    }
    masks[row] = mask;
  }
}

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(squared_length);
HWY_EXPORT(round_panel);
HWY_EXPORT(score_panel);
HWY_EXPORT(largest_bounds);
HWY_EXPORT(bounds_reaching);

ScorePanel::ScorePanel(Index donor_count)
    : donors(donor_count),
      vectors(panel_width, round_up(donors, vector_padding) + row_offset, 0),
      rounded(round_up(donors, donors_per_pass), panel_width, 0),
      scratch(std::max(tables_per_pass * table_rows, rounded.rows()) * panel_width) {}

float squared_length(const ScorePanel& panel, Index vector) {
  return HWY_DYNAMIC_DISPATCH(squared_length)(panel, vector);
}

void round_panel(ScorePanel& panel, const float* factors) {
  HWY_DYNAMIC_DISPATCH(round_panel)(panel, factors);
}

void score_panel(ScorePanel& panel, const ScanPlan& plan) {
  panel.scores.resize((plan.size() + 1) * panel_width);
  std::fill_n(panel.scores.end() - panel_width, panel_width, 0);
  HWY_DYNAMIC_DISPATCH(score_panel)(panel, plan);
}

void largest_bounds(const ScorePanel& panel, const ScanPlan& plan, Index first, Index count,
                    float* bounds) {
  HWY_DYNAMIC_DISPATCH(largest_bounds)(panel, plan, first, count, bounds);
}

void bounds_reaching(const ScorePanel& panel, const ScanPlan& plan, float threshold,
                     std::uint64_t* masks) {
  HWY_DYNAMIC_DISPATCH(bounds_reaching)(panel, plan, threshold, masks);
}

}  // namespace cellwarp::cpu
#endif
