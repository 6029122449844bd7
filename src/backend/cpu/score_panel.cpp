#include "backend/cpu/score_panel.hpp"

#include <algorithm>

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
constexpr Index float_lanes = hn::MaxLanes(Floats());

HWY_INLINE hn::Vec<Floats> bound(const std::int16_t* scores, float gain, float margin) {
  const auto size = hn::Abs(hn::PromoteTo(Ints(), hn::Load(HalfShorts(), scores)));
  return hn::MulAdd(hn::ConvertTo(Floats(), size), hn::Set(Floats(), gain),
                    hn::Set(Floats(), margin));
}

HWY_INLINE void rank(Leaders& leaders, Index lane, hn::Vec<Floats> values, std::int32_t place) {
  const auto first = hn::LoadU(Floats(), &leaders.first[lane]);
  const auto second = hn::LoadU(Floats(), &leaders.second[lane]);
  const auto leads = hn::RebindMask(Ints(), hn::Gt(values, first));
  const auto places = hn::LoadU(Ints(), &leaders.places[lane]);
  hn::StoreU(hn::IfThenElse(leads, hn::Set(Ints(), place), places), Ints(), &leaders.places[lane]);
  hn::StoreU(hn::Max(second, hn::Min(values, first)), Floats(), &leaders.second[lane]);
  hn::StoreU(hn::Max(values, first), Floats(), &leaders.first[lane]);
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

void offer(Leaders& leaders, const PanelValues& values, std::int32_t place) {
  for (Index lane = 0; lane < panel_width; lane += float_lanes) {
    rank(leaders, lane, hn::LoadU(Floats(), &values[lane]), place);
  }
}

void bound_groups(const ScorePanel& panel, std::span<const RowGroup> groups,
                  const std::uint16_t* gain_shares, PanelValues* bounds, Leaders& leaders) {
  using Words = hn::RebindToUnsigned<Shorts>;
  constexpr Index word_lanes = hn::MaxLanes(Words());
  constexpr Index vectors = panel_width / word_lanes;
  for (std::int32_t number = 0; number < std::ssize(groups); ++number) {
    const RowGroup group = groups[number];
    hn::Vec<Words> largest[vectors];
    for (auto& part : largest) {
      part = hn::Zero(Words());
    }
    for (Index row = group.rows.begin; row < group.rows.end; ++row) {
      const std::int16_t* scores = panel.scores.data() + row * panel_width;
      const auto share = hn::Set(Words(), gain_shares[row]);
      for (Index k = 0; k < vectors; ++k) {
        const auto size =
            hn::BitCast(Words(), hn::Abs(hn::Load(Shorts(), scores + k * word_lanes)));
        largest[k] = hn::Max(largest[k], hn::MulHigh(size, share));
      }
    }
    HWY_ALIGN std::int16_t sizes[panel_width];
    for (Index k = 0; k < vectors; ++k) {
      hn::Store(hn::BitCast(Shorts(), largest[k]), Shorts(), sizes + k * word_lanes);
    }
    const float margin = group.margin + group.table_gain * panel.table_slack;
    for (Index lane = 0; lane < panel_width; lane += float_lanes) {
      const auto values = bound(sizes + lane, group.gain, margin);
      hn::StoreU(values, Floats(), &bounds[number][lane]);
      rank(leaders, lane, values, number);
    }
  }
}

void bounds_reaching(const ScorePanel& panel, const ScanPlan& plan, float threshold,
                     std::uint64_t* masks) {
  for (Index row = 0; row < plan.size(); ++row) {
    const std::int16_t* scores = panel.scores.data() + row * panel_width;
    std::uint64_t mask = 0;
    for (Index lane = 0; lane < panel_width; lane += float_lanes) {
      const auto bounds =
          bound(scores + lane, plan.gains[row], plan.margin(row, panel.table_slack));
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
HWY_EXPORT(offer);
HWY_EXPORT(bound_groups);
HWY_EXPORT(bounds_reaching);

ScorePanel::ScorePanel(Index donor_count)
    : donors(donor_count),
      vectors(panel_width, round_up(donors, vector_padding) + row_offset, 0),
      rounded(round_up(donors, donors_per_pass), panel_width, 0),
      scratch(std::max(tables_per_pass * table_rows / 2, rounded.rows()) * panel_width) {}

float squared_length(const ScorePanel& panel, Index vector) {
  return HWY_DYNAMIC_DISPATCH(squared_length)(panel, vector);
}

void round_panel(ScorePanel& panel, const float* factors) {
  HWY_DYNAMIC_DISPATCH(round_panel)(panel, factors);
}

void offer(Leaders& leaders, const PanelValues& values, std::int32_t place) {
  HWY_DYNAMIC_DISPATCH(offer)(leaders, values, place);
}

void bound_groups(const ScorePanel& panel, std::span<const RowGroup> groups,
                  const std::uint16_t* gain_shares, PanelValues* bounds, Leaders& leaders) {
  HWY_DYNAMIC_DISPATCH(bound_groups)(panel, groups, gain_shares, bounds, leaders);
}

void bounds_reaching(const ScorePanel& panel, const ScanPlan& plan, float threshold,
                     std::uint64_t* masks) {
  HWY_DYNAMIC_DISPATCH(bounds_reaching)(panel, plan, threshold, masks);
}

}  // namespace cellwarp::cpu
#endif
