#include "walk/cell_system.hpp"

#include <algorithm>

#include "graph/locality_order.hpp"

namespace cellwarp::walking {

// With the eigenvalues of M = alpha C / D between l and h, and g = 2 / (2 - l - h), the iteration
// is
//
//     x_0 = 0,  x_1 = g b / D,
//     x_{k+1} = w_{k+1} (g M x_k + (1 - g) x_k + x_1) + (1 - w_{k+1}) x_{k-1}
//
// The error of x_k is at most 1 / T_k(1 / s), for Chebyshev's polynomial T and s = g (h - l) / 2.
CellSystem::CellSystem(const Context& context, const CellGraph& graph,
                       std::span<const double> degrees, double alpha)
    : context_(context),
      graph_(graph),
      sparse_(context.backend().primitives<SparsePrimitives>()),
      alpha_(alpha),
      order_(to_device(context.backend(), graph.order())),
      positions_(to_device(context.backend(), graph::inverse_order(graph.order()))) {
  constexpr Index rows_per_task = 16384;
  Array<float> inverse_degrees(graph.cells());
  // The ends of Gershgorin's discs, by task.
  std::vector<double> lows(ceil_div(graph.cells(), rows_per_task));
  std::vector<double> highs(lows.size());
  parallel_ranges(context, graph.cells(), rows_per_task, [&](Index begin, Index end, int) {
    double low = 0;
    double high = 0;
    for (Index row = begin; row < end; ++row) {
      const Index cell = graph.order().empty() ? row : graph.order()[row];
      const double inverse = degrees[cell] > 0 ? 1 / degrees[cell] : 0;
      inverse_degrees[row] = static_cast<float>(inverse);
      low = std::min(low, alpha * inverse * (2 * graph.traits().diagonal - graph.degrees()[cell]));
      high = std::max(high, alpha * inverse * graph.degrees()[cell]);
    }
    lows[begin / rows_per_task] = low;
    highs[begin / rows_per_task] = high;
  });
  inverse_degrees_ = to_device(context.backend(), inverse_degrees);

  const double lowest = graph.traits().is_semidefinite ? 0 : std::ranges::min(lows);
  const double highest = std::ranges::max(highs);
  gain_ = 2 / (2 - lowest - highest);
  const double radius = gain_ * (highest - lowest) / 2;
  for (double weight = 2, error = radius; error > graph.traits().tolerance;
       error *= radius * weight / 2) {
    weight = 1 / (1 - radius * radius * weight / 4);
    weights_.push_back(weight);
  }
}

void CellSystem::copy_rows(DeviceMatrix<const float> source, DeviceSpan<const std::int32_t> rows,
                           DeviceMatrix<float> target) const {
  if (rows.empty()) {
    sparse_.apply(source, {}, target, {});
  } else {
    sparse_.select_rows(source, rows, target);
  }
}

DeviceBuffer<float> CellSystem::to_panel(DeviceMatrix<const float> by_cell) const {
  DeviceBuffer<float> panel(context_.backend(), by_cell.rows(),
                            round_up(by_cell.cols(), panel_granule));
  if (panel.cols() > by_cell.cols()) {
    panel.zero();
  }
  copy_rows(by_cell, order_.span(), panel.matrix().col_range(0, by_cell.cols()));
  return panel;
}

void CellSystem::from_panel(const DeviceBuffer<float>& panel, DeviceMatrix<float> by_cell) const {
  copy_rows(panel.matrix().col_range(0, by_cell.cols()), positions_.span(), by_cell);
}

void CellSystem::report_steps(Index done) const {
  constexpr Index cells_worth_a_bar = 50'000;
  context_.throw_if_cancelled();
  if (graph_.cells() >= cells_worth_a_bar) {
    context_.report_progress("diffusion", done, std::ssize(weights_));
  }
}

void CellSystem::solve(DeviceMatrix<const float> b, DeviceMatrix<float> x) const {
  for (Index first = 0; first < b.cols(); first += panel_width) {
    const Index width = std::min(panel_width, b.cols() - first);
    const DeviceBuffer<float> panel = to_panel(b.col_range(first, width));
    sparse_.apply(panel.matrix(), {}, panel.matrix(), {.row_scale = inverse_degrees_.span()});
    const std::optional<DeviceSparse> weights = graph_.sparse_weights();
    const DeviceBuffer<float> solution =
        weights ? solve_by_relaxation(*weights, panel) : solve_by_products(panel);
    from_panel(solution, x.col_range(first, width));
  }
}

DeviceBuffer<float> CellSystem::solve_by_products(const DeviceBuffer<float>& right_side) const {
  DeviceBuffer<float> current(context_.backend(), right_side.rows(), right_side.cols());
  DeviceBuffer<float> previous(context_.backend(), right_side.rows(), right_side.cols());
  sparse_.apply(right_side.matrix(), {}, current.matrix(), {.scale = static_cast<float>(gain_)});
  previous.zero();
  for (Index done = 0; const double weight : weights_) {
    graph_.multiply(current.matrix(), previous.matrix(),
                    {.scale = static_cast<float>(weight * gain_ * alpha_),
                     .row_scale = inverse_degrees_.span(),
                     .keep = static_cast<float>(1 - weight),
                     .input_scale = static_cast<float>(weight * (1 - gain_)),
                     .addend = right_side.matrix(),
                     .addend_scale = static_cast<float>(weight * gain_)});
    std::swap(current, previous);
    report_steps(++done);
  }
  return current;
}

// The same iteration, in terms of the residual and of the difference x_{k+1} - x_k.
DeviceBuffer<float> CellSystem::solve_by_relaxation(const DeviceSparse& weights,
                                                    const DeviceBuffer<float>& right_side) const {
  DeviceBuffer<float> solution(context_.backend(), right_side.rows(), right_side.cols());
  DeviceBuffer<PackedPair> direction(context_.backend(), right_side.rows(), right_side.cols() / 2);
  DeviceBuffer<PackedPair> next(context_.backend(), direction.rows(), direction.cols());
  RelaxationStep step = {.scale = static_cast<float>(alpha_),
                         .row_scale = inverse_degrees_.span(),
                         .gain = static_cast<float>(gain_),
                         .next = next.matrix(),
                         .residual = right_side.matrix(),
                         .solution = solution.matrix()};
  sparse_.relax(weights, step);
  for (Index done = 0; const double weight : weights_) {
    std::swap(direction, next);
    step.direction = direction.matrix();
    step.next = next.matrix();
    step.momentum = static_cast<float>(weight - 1);
    step.gain = static_cast<float>(weight * gain_);
    sparse_.relax(weights, step);
    report_steps(++done);
  }
  return solution;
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
