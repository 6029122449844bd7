#pragma once

#include <optional>
#include <span>
#include <vector>

#include "cellwarp/walk.hpp"
#include "walk/left_out.hpp"
#include "walk/marker_weights.hpp"

namespace cellwarp::walking {

/// The nodes of a walk, and the column of `MarkerWeights` that each leaf has.
struct LabelLayout {
  LabelNodes nodes;
  std::vector<Index> columns;

  /// Each leaf's weight, from one for each label set.
  std::vector<double> leaf_weights(std::span<const double> set_weights) const;
};

/// Makes a leaf of each of `columns`, and hangs it in the tree of its set, if that has one. A label
/// that the tree lacks stays, without a parent. Branches that hold no label are cut off.
LabelLayout arrange_labels(const MarkerWeights& markers, std::span<const Index> columns,
                           std::span<const LabelSet> sets,
                           std::span<const std::optional<Tree>> trees, const LeftOutLog& left_out);

/// Complete linkage of one set's leaves, on the Euclidean distances between their rows of
/// `influence`. The tree's leaves are named as in `markers`.
Tree cluster_labels(const MarkerWeights& markers, const LabelLayout& layout, Index set,
                    const Matrix<double>& influence);

}  // namespace cellwarp::walking
