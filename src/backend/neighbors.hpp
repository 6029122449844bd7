#pragma once

#include <functional>

#include "backend/backend.hpp"
#include "backend/kd_search.hpp"
#include "backend/neighbor_lists.hpp"

namespace cellwarp {

struct SearchControl {
  /// Below 1, a back end may stop once it has measured that share of true neighbours.
  double min_recall = 1;
  /// Told, from any thread, of work done; the steps add up to the number of points. It may throw.
  std::function<void(Index steps)> advance = [](Index) {};
};

/// Each point's k nearest others by float64 Euclidean distance, ties going to the lower index.
///
/// `lists` has a row for each point and 1 to points - 1 columns, and may start undefined.
/// Coordinates are finite and at most 1e100 in size.
class NeighborPrimitives : public Primitives {
 public:
  /// For any number of dimensions. Returns the measured recall, which is 1 for an exact search.
  virtual double search_all_pairs(DeviceMatrix<const double> points, const NeighborLists& lists,
                                  const SearchControl& control) = 0;

  /// For up to three dimensions. Always exact.
  virtual void search_tree(const DeviceKdTree& tree, const NeighborLists& lists,
                           const SearchControl& control) = 0;
};

}  // namespace cellwarp
