#pragma once

#include <cmath>
#include <cstdint>

#include "backend/device_view.hpp"

namespace cellwarp {

/// The k best neighbours found so far for each point, with their squared Euclidean distances.
///
/// Each row is kept in order of distance and then of index, so the result does not depend on the
/// order in which neighbours are offered. Each may be offered only once.
struct NeighborLists {
  DeviceMatrix<std::int32_t> indices;
  DeviceMatrix<double> squares;

  CELLWARP_HOST_DEVICE Index k() const { return indices.cols(); }

  /// Fills a row with placeholders that lose to any neighbour.
  CELLWARP_HOST_DEVICE void clear(Index point) const {
    for (Index slot = 0; slot < k(); ++slot) {
      indices(point, slot) = INT32_MAX;
      squares(point, slot) = HUGE_VAL;
    }
  }

  CELLWARP_HOST_DEVICE double worst_square(Index point) const { return squares(point, k() - 1); }

  CELLWARP_HOST_DEVICE void offer(Index point, std::int32_t neighbor, double square) const {
    std::int32_t* row_indices = indices.row(point);
    double* row_squares = squares.row(point);
    const auto beats = [&](Index slot) {
      return square < row_squares[slot] ||
             (square == row_squares[slot] && neighbor < row_indices[slot]);
    };
    Index slot = k() - 1;
    if (!beats(slot)) {
      return;
    }
    for (; slot > 0 && beats(slot - 1); --slot) {
      row_indices[slot] = row_indices[slot - 1];
      row_squares[slot] = row_squares[slot - 1];
    }
    row_indices[slot] = neighbor;
    row_squares[slot] = square;
  }
};

}  // namespace cellwarp
