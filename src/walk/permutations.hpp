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
};

/// How many standard deviations `observed` lies above the values of `influence_by_chance` in
/// `options.permutations` rounds, or 0 if it lies below.
Matrix<double> permutation_z(const Context& context, const WalkOptions& options,
                             const Matrix<double>& observed,
                             const std::function<Matrix<double>(Random)>& influence_by_chance);

/// CellWalker2's random region sets. Each keeps its size, and draws without replacement from the
/// regions of all sets, favouring those that many sets hold.
class SetPermutation {
 public:
  explicit SetPermutation(std::span<const IntervalSet> sets);

  std::vector<IntervalSet> redraw(Workers workers, Random random) const;

 private:
  std::vector<Interval> regions_;
  /// The number of sets that hold each region, and of distinct regions in each set.
  std::vector<Index> holders_;
  std::vector<Index> sizes_;
};

}  // namespace cellwarp::walking
