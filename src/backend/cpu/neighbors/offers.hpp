#pragma once

#include <span>

#include "backend/neighbor_lists.hpp"

namespace cellwarp::cpu {

struct Offer {
  std::int32_t point;
  std::int32_t neighbor;
  double square;
};

/// Does what `lists.offer` does for each, on whole vectors and without unpredictable branches.
void make_offers(const NeighborLists& lists, std::span<const Offer> offers);

}  // namespace cellwarp::cpu
