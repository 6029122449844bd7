#pragma once

#include <span>

#include "backend/buffer.hpp"
#include "walk/cell_graph.hpp"

namespace cellwarp::walking {

/// The walk's equations among the cells alone, (D - alpha C) x = b, where C is the cell graph, D
/// holds the cells' degrees with their label edges, and alpha is the chance of not restarting.
class CellSystem {
 public:
  CellSystem(const Context& context, const CellGraph& graph, std::span<const double> degrees,
             double alpha);

  /// Solves for every column by Chebyshev iteration, which needs no sums over cells and no more
  /// products for a larger graph. Rows are cells.
  void solve(DeviceMatrix<const float> b, DeviceMatrix<float> x) const;

  /// One step of the walk: next = alpha / D * (C x + inflow). At most `panel_width` columns.
  void step(DeviceMatrix<const float> x, DeviceMatrix<const float> inflow,
            DeviceMatrix<float> next) const;

 private:
  /// Rows in the graph's order, padded with zeros to a width that it takes.
  DeviceBuffer<float> to_panel(DeviceMatrix<const float> by_cell) const;
  void from_panel(const DeviceBuffer<float>& panel, DeviceMatrix<float> by_cell) const;
  void solve_panel(DeviceMatrix<const float> b, DeviceMatrix<float> x) const;

  const Context& context_;
  const CellGraph& graph_;
  SparsePrimitives& sparse_;
  double alpha_;
  /// Bounds on the eigenvalues of alpha C / D.
  double lowest_ = 0;
  double highest_ = 0;
  DeviceBuffer<float> inverse_degrees_;
  DeviceBuffer<std::int32_t> order_;
  DeviceBuffer<std::int32_t> positions_;
};

}  // namespace cellwarp::walking
