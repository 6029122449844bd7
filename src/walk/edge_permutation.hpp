#pragma once

#include <functional>
#include <span>

#include "cellwarp/walk.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"

namespace cellwarp::walking {

/// CellWalker2's random label edges. Within each group of cells, every label keeps the number of
/// its edges in each tenth of (0, 1], but they go to cells drawn anew, favouring those that have
/// many edges of about that size. A label set's edges stay among its own cells.
struct EdgePermutation {
  /// Cells x leaves, without the label weights.
  const Matrix<float>& edges;
  const LabelNodes& nodes;
  std::span<const LabelSet> sets;
  const WalkOptions& options;

  Matrix<float> redraw(Workers workers, Random random) const;

  /// How many standard deviations `observed` lies above the values of `influence_of` on redrawn
  /// edges, or 0 if it lies below.
  Matrix<double> z_scores(
      const Context& context, const Matrix<double>& observed,
      const std::function<Matrix<double>(const Matrix<float>&)>& influence_of) const;
};

}  // namespace cellwarp::walking
