#include "backend/cpu/neighbors/offers.hpp"

#include <algorithm>

#include "backend/cpu/neighbors/prefetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/neighbors/offers.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Moves row[slot] and all after it one place on, dropping the last, and puts `value` in the gap.
/// Needs a row longer than a vector.
template <class T>
HWY_INLINE void insert_at(T* row, Index size, Index slot, T value) {
  const hn::ScalableTag<T> tag;
  const hn::RebindToSigned<decltype(tag)> place_tag;
  using Place = hn::TFromD<decltype(place_tag)>;
  const Index lanes = hn::Lanes(tag);
  const auto gap = hn::Set(place_tag, static_cast<Place>(slot));
  const auto shifted = [&](Index first, auto places) HWY_ATTR {
    return hn::IfThenElse(hn::RebindMask(tag, places > gap), hn::LoadU(tag, row + first - 1),
                          hn::LoadU(tag, row + first));
  };

  // The front vector may overlap the next, so it is read before anything is written.
  const auto front = shifted(1, hn::Iota(place_tag, 1));
  auto places = hn::Iota(place_tag, 0) + hn::Set(place_tag, static_cast<Place>(size));
  for (Index first = size - lanes; first > 1; first -= lanes) {
    places -= hn::Set(place_tag, static_cast<Place>(lanes));
    hn::StoreU(shifted(first, places), tag, row + first);
  }
  hn::StoreU(front, tag, row + 1);
  row[slot] = value;
}

HWY_INLINE Index count_below(const double* row, Index size, double value) {
  const hn::ScalableTag<double> tag;
  const Index lanes = hn::Lanes(tag);
  const auto limit = hn::Set(tag, value);
  Index count = 0;
  Index first = 0;
  for (; first + lanes <= size; first += lanes) {
    count += hn::CountTrue(tag, hn::LoadU(tag, row + first) < limit);
  }
  for (; first < size; ++first) {
    count += row[first] < value ? 1 : 0;
  }
  return count;
}

void make_offers(const NeighborLists& shared_lists, std::span<const Offer> offers) {
  constexpr std::size_t prefetch_distance = 6;
  const NeighborLists lists = shared_lists;  // a copy that the stores cannot alias
  const Index k = lists.k();
  const bool fills_vector = k > static_cast<Index>(hn::Lanes(hn::ScalableTag<std::int32_t>()));
  for (std::size_t i = 0; i < offers.size(); ++i) {
    const Index upcoming = offers[std::min(i + prefetch_distance, offers.size() - 1)].point;
    prefetch(lists.squares.row(upcoming), k);
    prefetch(lists.indices.row(upcoming), k);

    const auto [point, neighbor, square] = offers[i];
    double* squares = lists.squares.row(point);
    const Index slot = count_below(squares, k, square);
    if (slot == k) {
      continue;
    }
    if (fills_vector && squares[slot] != square) {
      insert_at(squares, k, slot, square);
      insert_at(lists.indices.row(point), k, slot, neighbor);
    } else {
      lists.offer(point, neighbor, square);
    }
  }
}

}  // namespace
}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(make_offers);

void make_offers(const NeighborLists& lists, std::span<const Offer> offers) {
  HWY_DYNAMIC_DISPATCH(make_offers)(lists, offers);
}

}  // namespace cellwarp::cpu
#endif
