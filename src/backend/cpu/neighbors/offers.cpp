#include "backend/cpu/neighbors/offers.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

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

/// Inserts the offers one by one, on whole vectors and without unpredictable branches.
void insert_offers(const NeighborLists& shared_lists, std::span<const std::int32_t> receivers,
                   std::span<const Offer> offers) {
  constexpr std::size_t prefetch_distance = 6;
  const NeighborLists lists = shared_lists;  // a copy that the stores cannot alias
  const Index k = lists.k();
  const bool fills_vector = k > static_cast<Index>(hn::Lanes(hn::ScalableTag<std::int32_t>()));
  for (std::size_t i = 0; i < offers.size(); ++i) {
    const Index upcoming =
        receivers[offers[std::min(i + prefetch_distance, offers.size() - 1)].receiver];
    prefetch(lists.squares.row(upcoming), k);
    prefetch(lists.indices.row(upcoming), k);

    const auto [receiver, neighbor, square] = offers[i];
    const Index point = receivers[receiver];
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
namespace {

/// Beyond this, shifting a list for each offer costs more than sorting the offers.
constexpr Index max_inserted_k = 96;

bool is_nearer(const Offer& a, const Offer& b) {
  return a.square == b.square ? a.neighbor < b.neighbor : a.square < b.square;
}

/// Merges sorted offers into a row from the back, so that each entry moves once.
void merge_into_row(std::int32_t* indices, double* squares, Index k,
                    std::span<const Offer> offers) {
  Index unmoved = k;
  for (Index shift = std::ssize(offers); shift > 0; --shift) {
    const Offer& offer = offers[shift - 1];
    while (unmoved > 0 && is_nearer(offer, {0, indices[unmoved - 1], squares[unmoved - 1]})) {
      --unmoved;
      if (unmoved + shift < k) {
        indices[unmoved + shift] = indices[unmoved];
        squares[unmoved + shift] = squares[unmoved];
      }
    }
    if (const Index slot = unmoved + shift - 1; slot < k) {
      indices[slot] = offer.neighbor;
      squares[slot] = offer.square;
    }
  }
}

void merge_offers(const NeighborLists& lists, std::span<const std::int32_t> receivers,
                  std::span<const Offer> offers) {
  std::vector<Index> starts(receivers.size() + 1, 0);
  for (const Offer& offer : offers) {
    ++starts[offer.receiver];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Array<Offer> grouped(offers.size());
  for (const Offer& offer : offers) {
    grouped[--starts[offer.receiver]] = offer;
  }
  for (std::size_t i = 0; i < receivers.size(); ++i) {
    const std::span<Offer> own(grouped.begin() + starts[i], grouped.begin() + starts[i + 1]);
    std::ranges::sort(own, [](const Offer& a, const Offer& b) { return is_nearer(a, b); });
    merge_into_row(lists.indices.row(receivers[i]), lists.squares.row(receivers[i]), lists.k(),
                   own);
  }
}

}  // namespace

HWY_EXPORT(insert_offers);

void make_offers(const NeighborLists& lists, std::span<const std::int32_t> receivers,
                 std::span<const Offer> offers) {
  if (lists.k() <= max_inserted_k) {
    HWY_DYNAMIC_DISPATCH(insert_offers)(lists, receivers, offers);
  } else {
    merge_offers(lists, receivers, offers);
  }
}

}  // namespace cellwarp::cpu
#endif
