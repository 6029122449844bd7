#pragma once

#include "cellwarp/cell_graph.hpp"
#include "hotspot/strata.hpp"

namespace cellwarp::hotspot {

/// What is projected out of each gene's residuals, by row of `Strata`.
class Projection {
 public:
  Projection(const Context& context, const CellGraph& graph, const Nuisance& nuisance,
             const Strata& strata);

  /// Q: in each group, an orthonormal basis for a constant, a polynomial of degree 5 in depth and
  /// the numeric covariates. A column is 0 where it adds nothing, or the group is too small for it.
  MatrixView<const float> basis() const { return basis_.view().col_range(0, rank_); }
  /// S Q, over the edges within groups.
  MatrixView<const float> smoothed_basis() const { return smoothed_.view().col_range(0, rank_); }

 private:
  Index rank_;
  /// Rows are padded with zeros to a whole number of vectors.
  Matrix<float> basis_;
  Matrix<float> smoothed_;
};

}  // namespace cellwarp::hotspot
