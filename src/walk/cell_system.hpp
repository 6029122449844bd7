#pragma once

#include <span>
#include <vector>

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
  /// Empty `rows` takes them all, in order.
  void copy_rows(DeviceMatrix<const float> source, DeviceSpan<const std::int32_t> rows,
                 DeviceMatrix<float> target) const;
  /// Rows in the graph's order, padded with zeros to a width that it takes.
  DeviceBuffer<float> to_panel(DeviceMatrix<const float> by_cell) const;
  void from_panel(const DeviceBuffer<float>& panel, DeviceMatrix<float> by_cell) const;
  void report_steps(Index done) const;
  /// Both take b / D as a panel, which they may overwrite, and return the solution as one.
  DeviceBuffer<float> solve_by_products(const DeviceBuffer<float>& right_side) const;
  DeviceBuffer<float> solve_by_relaxation(const DeviceSparse& weights,
                                          const DeviceBuffer<float>& right_side) const;

  const Context& context_;
  const CellGraph& graph_;
  SparsePrimitives& sparse_;
  double alpha_;
  /// The g and the w_2, w_3, ... of the iteration.
  double gain_ = 1;
  std::vector<double> weights_;
  DeviceBuffer<float> inverse_degrees_;
  DeviceBuffer<std::int32_t> order_;
  DeviceBuffer<std::int32_t> positions_;
};

}  // namespace cellwarp::walking
