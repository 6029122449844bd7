#pragma once

#include <span>

#include "backend/neighbor_lists.hpp"

namespace cellwarp::cpu {

struct Offer {
  /// A position among the receivers.
  std::int32_t receiver;
  std::int32_t neighbor;
  double square;
};

/// Does what `lists.offer` does for each, faster. `receivers` are rows of `lists`.
void make_offers(const NeighborLists& lists, std::span<const std::int32_t> receivers,
                 std::span<const Offer> offers);

}  // namespace cellwarp::cpu
