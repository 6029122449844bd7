#include "backend/cpu/neighbors/pair_bounds.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/neighbors/pair_bounds.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Two rounded points lie at u and v from the centres of their blocks, which are g apart. Let t be
// the projection of u or v on the vector from the other centre to its own. Their distance d obeys
//
//     d^2 = g^2 + (|u|^2 + 2 t_u) + (|v|^2 + 2 t_v) - 2 u.v      and      g d >= g^2 + t_u + t_v.
//
// The inequality rules out points without looking at pairs. In the equation only u.v depends on
// the pair, and it is an integer dot product of codes times the two steps.

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
constexpr FloatTag floats;
constexpr hn::RebindToSigned<FloatTag> integers;
constexpr Index lanes = hn::MaxLanes(floats);

/// Lengths are divided by `diameter`, so that no term exceeds 1 and float32 cannot overflow.
struct PairFrame {
  double diameter;
  /// Both blocks' rounding errors, not divided.
  double error;
  float gap;
  /// Bounds the float32 rounding error of a squared distance.
  float slack;
  /// Converts squared distances to multiples of the codes' dot product.
  float to_products;
};

/// What the other side's bounds need to know of a side.
struct SideExtremes {
  float min_projection;
  /// The least |u|^2 + 2 t.
  float min_own_term;
  /// The greatest g * reach - t.
  float max_excess;
};

template <class Lane>
HWY_INLINE auto load_widened(const Lane* from) {
  if constexpr (sizeof(Lane) == sizeof(std::int32_t)) {
    return hn::LoadU(integers, from);
  } else {
    return hn::PromoteTo(integers, hn::LoadU(hn::Rebind<Lane, FloatTag>(), from));
  }
}

template <class Lane>
void project_codes(BlockSide& side) {
  constexpr int code_bits = 4 * sizeof(Lane);
  constexpr Index batch = 4;
  static_assert(panel_width % (batch * lanes) == 0);
  const CodedBlock& block = *side.block;
  for (Index first = 0; first < block.padded_size(); first += batch * lanes) {
    const Lane* codes = block.column<Lane>(first);
    Floats low_sums[batch];
    Floats high_sums[batch];
    for (Index v = 0; v < batch; ++v) {
      low_sums[v] = high_sums[v] = hn::Zero(floats);
    }
    for (Index pair = 0; pair < block.pairs; ++pair) {
      codes += panel_width;
      // The low code is left at the top of its lane; the power of two is removed at the end.
      const Floats low_weight = hn::Set(floats, side.axis[2 * pair]);
      const Floats high_weight = hn::Set(floats, side.axis[2 * pair + 1]);
      for (Index v = 0; v < batch; ++v) {
        const auto both = load_widened(codes + v * lanes);
        const Floats low = hn::ConvertTo(floats, hn::ShiftLeft<32 - code_bits>(both));
        const Floats high = hn::ConvertTo(floats, hn::ShiftRight<code_bits>(both));
        low_sums[v] = hn::MulAdd(low, low_weight, low_sums[v]);
        high_sums[v] = hn::MulAdd(high, high_weight, high_sums[v]);
      }
    }
    const Floats unshift = hn::Set(floats, 1.0F / (1 << (32 - code_bits)));
    for (Index v = 0; v < batch; ++v) {
      hn::Store(hn::MulAdd(low_sums[v], unshift, high_sums[v]), floats,
                &side.projections[first + v * lanes]);
    }
  }
}

HWY_INLINE Floats own_term(const BlockSide& side, const PairFrame& frame, Index first) {
  const double step = side.block->step / frame.diameter;
  const Floats projection = hn::Load(floats, &side.projections[first]);
  return hn::MulAdd(hn::Load(floats, &side.block->norms[first]),
                    hn::Set(floats, static_cast<float>(step * step)), projection + projection);
}

template <class Lane>
SideExtremes measure_side(BlockSide& side, const CodedBlock& other, const PairFrame& frame) {
  const CodedBlock& block = *side.block;
  const double shrink = 1 / frame.diameter;
  const double step = block.step * shrink;
  side.axis.assign(2 * block.pairs, 0);
  for (std::size_t j = 0; j < block.centre.size(); ++j) {
    side.axis[j] = static_cast<float>((block.centre[j] - other.centre[j]) * shrink * step);
  }
  side.projections.resize(block.padded_size());
  project_codes<Lane>(side);

  side.scaled_reach.resize(block.padded_size());
  for (Index i = 0; i < block.padded_size(); ++i) {
    const double reach = (side.reach[i] + frame.error) * shrink;
    side.scaled_reach[i] = static_cast<float>(reach < 1 ? reach : 1);
  }

  Floats min_projection = hn::Set(floats, HUGE_VALF);
  Floats min_own_term = min_projection;
  Floats max_excess = hn::Neg(min_projection);
  for (Index i = 0; i < block.padded_size(); i += lanes) {
    const Floats projection = hn::Load(floats, &side.projections[i]);
    const Floats reach = hn::Load(floats, &side.scaled_reach[i]);
    min_projection = hn::Min(min_projection, projection);
    min_own_term = hn::Min(min_own_term, own_term(side, frame, i));
    max_excess = hn::Max(max_excess, hn::MulSub(hn::Set(floats, frame.gap), reach, projection));
  }
  return {hn::GetLane(hn::MinOfLanes(floats, min_projection)),
          hn::GetLane(hn::MinOfLanes(floats, min_own_term)),
          hn::GetLane(hn::MaxOfLanes(floats, max_excess))};
}

void list_active(BlockSide& side, const SideExtremes& other, const PairFrame& frame) {
  const float base = frame.gap * frame.gap - frame.slack;
  const Index size = side.block->size();
  side.active.resize(size);
  Index count = 0;
  for (Index i = 0; i < size; ++i) {
    const float own_limit = frame.gap * side.scaled_reach[i] - other.min_projection;
    side.active[count] = static_cast<std::int32_t>(i);
    count += base + side.projections[i] <= std::max(own_limit, other.max_excess) ? 1 : 0;
  }
  side.active.resize(count);
}

/// Rounding down, and clamping from above, only let more pairs pass. So does the lowest threshold,
/// which every product passes.
template <class Lane>
void set_thresholds(BlockSide& side, const SideExtremes& own, const SideExtremes& other,
                    const PairFrame& frame) {
  const Index size = side.block->padded_size();
  side.penalties.resize(size);
  side.thresholds.resize(size);
  const Floats to_products = hn::Set(floats, frame.to_products);
  const Floats highest = hn::Set(floats, CodeFormat<Lane>::max_penalty);
  const Floats lowest = hn::Set(floats, CodeFormat<Lane>::min_threshold);
  const Floats base = hn::Set(floats, frame.gap * frame.gap + other.min_own_term - frame.slack);
  for (Index i = 0; i < size; i += lanes) {
    const Floats term = own_term(side, frame, i);
    const Floats reach = hn::Load(floats, &side.scaled_reach[i]);
    const Floats penalty = (term - hn::Set(floats, own.min_own_term)) * to_products;
    const Floats threshold = hn::Floor(hn::NegMulAdd(reach, reach, term + base) * to_products);
    hn::Store(hn::ConvertTo(integers, hn::Min(penalty, highest)), integers, &side.penalties[i]);
    hn::Store(hn::ConvertTo(integers, hn::Clamp(threshold, lowest, highest)), integers,
              &side.thresholds[i]);
  }
}

template <class Lane>
bool bound_sides(BlockSide& a, BlockSide& b, const PairFrame& frame) {
  const SideExtremes of_a = measure_side<Lane>(a, *b.block, frame);
  const SideExtremes of_b = measure_side<Lane>(b, *a.block, frame);
  list_active(a, of_b, frame);
  list_active(b, of_a, frame);
  if (a.active.empty() || b.active.empty()) {
    return false;
  }
  set_thresholds<Lane>(a, of_a, of_b, frame);
  set_thresholds<Lane>(b, of_b, of_a, frame);
  return true;
}

bool bound_pair(BlockSide& a, BlockSide& b) {
  const CodedBlock& first = *a.block;
  const CodedBlock& second = *b.block;
  double gap_square = 0;
  for (std::size_t j = 0; j < first.centre.size(); ++j) {
    gap_square += (first.centre[j] - second.centre[j]) * (first.centre[j] - second.centre[j]);
  }
  const double gap = std::sqrt(gap_square);
  const double error = first.error + second.error;
  const double diameter = gap + first.radius + second.radius + error;
  const double product_unit = 2 * (first.step / diameter) * (second.step / diameter);
  // Where the cap on `to_products` applies, the products are far smaller than the slack.
  const PairFrame frame{.diameter = diameter,
                        .error = error,
                        .gap = static_cast<float>(gap / diameter),
                        .slack = static_cast<float>(first.pairs + 32) * 0x1p-23F,
                        .to_products = static_cast<float>(std::min(1 / product_unit, 1e30))};
  return first.wide ? bound_sides<std::int32_t>(a, b, frame)
                    : bound_sides<std::int16_t>(a, b, frame);
}

}  // namespace
}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(bound_pair);

bool bound_pair(BlockSide& a, BlockSide& b) {
  return HWY_DYNAMIC_DISPATCH(bound_pair)(a, b);
}

}  // namespace cellwarp::cpu
#endif
