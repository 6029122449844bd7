#include "walk/cell_system.hpp"

#include <algorithm>

#include "graph/locality_order.hpp"

namespace cellwarp::walking {

CellSystem::CellSystem(const Context& context, const CellGraph& graph,
                       std::span<const double> degrees, double alpha)
    : context_(context),
      graph_(graph),
      sparse_(context.backend().primitives<SparsePrimitives>()),
      alpha_(alpha),
      order_(to_device(context.backend(), graph.order())),
      positions_(to_device(context.backend(), graph::inverse_order(graph.order()))) {
  std::vector<float> inverse_degrees;
  inverse_degrees.reserve(degrees.size());
  for (const std::int32_t cell : graph.order()) {
    const double inverse = degrees[cell] > 0 ? 1 / degrees[cell] : 0;
    inverse_degrees.push_back(static_cast<float>(inverse));
    // Gershgorin's discs.
    highest_ = std::max(highest_, alpha * inverse * graph.degrees()[cell]);
    lowest_ =
        std::min(lowest_, alpha * inverse * (2 * graph.traits().diagonal - graph.degrees()[cell]));
  }
  if (graph.traits().is_semidefinite) {
    lowest_ = 0;
  }
  inverse_degrees_ = to_device(context.backend(), inverse_degrees);
}

DeviceBuffer<float> CellSystem::to_panel(DeviceMatrix<const float> by_cell) const {
  DeviceBuffer<float> panel(context_.backend(), by_cell.rows(),
                            round_up(by_cell.cols(), panel_granule));
  if (panel.cols() > by_cell.cols()) {
    panel.zero();
  }
  sparse_.select_rows(by_cell, order_.span(), panel.matrix().col_range(0, by_cell.cols()));
  return panel;
}

void CellSystem::from_panel(const DeviceBuffer<float>& panel, DeviceMatrix<float> by_cell) const {
  sparse_.select_rows(panel.matrix().col_range(0, by_cell.cols()), positions_.span(), by_cell);
}

void CellSystem::solve(DeviceMatrix<const float> b, DeviceMatrix<float> x) const {
  for (Index first = 0; first < b.cols(); first += panel_width) {
    const Index width = std::min(panel_width, b.cols() - first);
    solve_panel(b.col_range(first, width), x.col_range(first, width));
  }
}

// With M = alpha C / D and g = 2 / (2 - lowest - highest), from x_0 = 0 and x_1 = g b / D:
//
//     x_{k+1} = w_{k+1} (g M x_k + (1 - g) x_k + x_1) + (1 - w_{k+1}) x_{k-1}
//
// The error of x_k is at most 1 / T_k(1 / s), for Chebyshev's T and s = g (highest - lowest) / 2.
void CellSystem::solve_panel(DeviceMatrix<const float> b, DeviceMatrix<float> x) const {
  Backend& backend = context_.backend();
  const double gain = 2 / (2 - lowest_ - highest_);
  const double radius = gain * (highest_ - lowest_) / 2;

  const DeviceBuffer<float> first = to_panel(b);
  sparse_.apply(first.matrix(), {}, first.matrix(),
                {.scale = static_cast<float>(gain), .row_scale = inverse_degrees_.span()});
  DeviceBuffer<float> current(backend, first.rows(), first.cols());
  DeviceBuffer<float> previous(backend, first.rows(), first.cols());
  sparse_.apply(first.matrix(), {}, current.matrix(), {});

  double weight = 2;
  double error = radius;
  for (bool has_previous = false; error > graph_.traits().tolerance; has_previous = true) {
    context_.throw_if_cancelled();
    weight = 1 / (1 - radius * radius * weight / 4);
    error *= radius * weight / 2;
    graph_.multiply(current.matrix(), previous.matrix(),
                    {.scale = static_cast<float>(weight * gain * alpha_),
                     .row_scale = inverse_degrees_.span(),
                     .keep = has_previous ? static_cast<float>(1 - weight) : 0,
                     .input_scale = static_cast<float>(weight * (1 - gain)),
                     .addend = first.matrix(),
                     .addend_scale = static_cast<float>(weight)});
    std::swap(current, previous);
  }
  from_panel(current, x);
}

void CellSystem::step(DeviceMatrix<const float> x, DeviceMatrix<const float> inflow,
                      DeviceMatrix<float> next) const {
  const DeviceBuffer<float> sum = to_panel(inflow);
  graph_.multiply(to_panel(x).matrix(), sum.matrix(), {.keep = 1});
  sparse_.apply(sum.matrix(), {}, sum.matrix(),
                {.scale = static_cast<float>(alpha_), .row_scale = inverse_degrees_.span()});
  from_panel(sum, next);
}

}  // namespace cellwarp::walking
