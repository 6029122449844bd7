#pragma once

#include <span>
#include <vector>

#include "walk/cell_labels.hpp"
#include "walk/label_edges.hpp"
#include "walk/label_tree.hpp"
#include "walk/node_test.hpp"

namespace cellwarp::walking {

/// A site on a marker's peak helps to label the very cells that it is then tested against, which
/// would make it look specific even in noise. This finds the labels that its open cells would have
/// without it, by solving each cell's own equation again with its neighbours' values held fixed.
struct HeldOutLabels {
  const LabelLayout& layout;
  const MarkerWeights& markers;
  /// By peak: the cells with a count, for the marker peaks under a site. May be empty.
  const std::vector<std::vector<PeakShare>>& marker_cells;
  /// Cells x columns of `markers`, before negative values are raised to 0.
  const Matrix<float>& shares;
  std::span<const double> leaf_weights;
  const Diffusion& diffusion;
  const ScoredCells& cells;
  /// The chance of not restarting, and the weight of a cell's edge to itself.
  double alpha;
  double self_weight;

  std::vector<Relabelling> without(std::span<const Index> peaks) const;
};

}  // namespace cellwarp::walking
