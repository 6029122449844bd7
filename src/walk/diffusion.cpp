#include "walk/diffusion.hpp"

#include <numeric>

#include "backend/dense.hpp"
#include "walk/cell_system.hpp"
#include "walk/small_matrices.hpp"

namespace cellwarp::walking {
namespace {

struct Degrees {
  Array<double> cells;
  std::vector<double> nodes;
};

Degrees find_degrees(const Context& context, const CellGraph& graph, const Matrix<float>& edges,
                     const Matrix<double>& links) {
  constexpr Index cells_per_task = 4096;
  Degrees degrees{Array<double>(graph.cells()), std::vector<double>(links.rows())};
  Matrix<double> parts(ceil_div(edges.rows(), cells_per_task), edges.cols(), 0);
  parallel_ranges(context, edges.rows(), cells_per_task, [&](Index begin, Index end, int) {
    for (Index cell = begin; cell < end; ++cell) {
      const auto row = edges.row(cell);
      const auto sums = parts.row(begin / cells_per_task);
      degrees.cells[cell] = graph.degrees()[cell] + std::reduce(row.begin(), row.end(), 0.0);
      std::ranges::transform(sums, row, sums.begin(), std::plus());
    }
  });
  for (Index node = 0; node < links.rows(); ++node) {
    double degree = std::reduce(links.row(node).begin(), links.row(node).end());
    for (Index part = 0; node < parts.cols() && part < parts.rows(); ++part) {
      degree += parts(part, node);
    }
    // An isolated node has no influence on any other, whatever its degree.
    degrees.nodes[node] = degree > 0 ? degree : 1;
  }
  return degrees;
}

/// edges' * x.
Matrix<float> flow_into_labels(Backend& backend, DeviceMatrix<const float> edges,
                               DeviceMatrix<const float> x) {
  const DeviceBuffer<float> flow(backend, edges.cols(), x.cols());
  backend.primitives<DensePrimitives>().multiply(edges, x, flow.matrix(), {.transpose_a = true});
  return to_host(backend, flow.matrix());
}

// F = r (D - alpha A)^-1 D. The cells are eliminated first, with G = (D_cells - alpha C)^-1 E,
// which has a column only for each node with edges. That leaves the small Schur complement S =
// D_nodes - alpha T - alpha^2 E' G, in which the faint influence of deep inner nodes is exact.
// `result` comes with G as its basis.
void solve_nodes(const Context& context, DeviceMatrix<const float> edges,
                 const Matrix<double>& links, std::span<const double> node_degrees, double restart,
                 Diffusion& result) {
  const double alpha = 1 - restart;
  const Index nodes = links.rows();
  const Index edged = edges.cols();
  const Matrix<float> flow = flow_into_labels(context.backend(), edges, result.basis.matrix());

  Matrix<double> complement(nodes, nodes);
  for (Index from = 0; from < nodes; ++from) {
    for (Index to = 0; to < nodes; ++to) {
      const double via_cells = from < edged && to < edged ? alpha * flow(from, to) : 0;
      complement(from, to) =
          (from == to ? node_degrees[from] : 0) - alpha * (links(from, to) + via_cells);
    }
  }
  const Matrix<double> inverse = invert(complement);

  result.among_labels = Matrix<double>(nodes, nodes);
  result.to_labels = result.from_labels = Matrix<double>(edged, nodes);
  for (Index from = 0; from < nodes; ++from) {
    for (Index to = 0; to < nodes; ++to) {
      result.among_labels(from, to) = restart * inverse(from, to) * node_degrees[to];
      if (from < edged) {
        result.to_labels(from, to) = alpha * result.among_labels(from, to);
        result.from_labels(from, to) = alpha * restart * inverse(to, from);
      }
    }
  }
}

/// Takes Y to r I + alpha W Y, from Y = I, for the columns of the nodes from `first`.
void take_steps(const Context& context, const CellSystem& system, DeviceMatrix<const float> edges,
                const Matrix<double>& links, std::span<const double> node_degrees, double restart,
                Index steps, Index first, Diffusion& result) {
  Backend& backend = context.backend();
  const Index nodes = links.rows();
  const Index width = std::min(panel_width, nodes - first);
  Matrix<double> at_nodes(nodes, width, 0);
  for (Index col = 0; col < width; ++col) {
    at_nodes(first + col, col) = 1;
  }
  DeviceBuffer<float> at_cells(backend, edges.rows(), width);
  at_cells.zero();
  const DeviceBuffer<float> inflow(backend, edges.rows(), width);

  for (Index step = 0; step < steps; ++step) {
    context.throw_if_cancelled();
    const Matrix<float> flow = flow_into_labels(backend, edges, at_cells.matrix());
    const auto sources = to_device(backend, converted<float>(at_nodes));
    backend.primitives<DensePrimitives>().multiply(
        edges, sources.matrix().row_range(0, edges.cols()), inflow.matrix(), {});
    system.step(at_cells.matrix(), inflow.matrix(), at_cells.matrix());

    const Matrix<double> before = at_nodes;
    for (Index node = 0; node < nodes; ++node) {
      for (Index col = 0; col < width; ++col) {
        double sum = node < flow.rows() ? flow(node, col) : 0;
        for (Index other = 0; other < nodes; ++other) {
          sum += links(node, other) * before(other, col);
        }
        at_nodes(node, col) =
            (node == first + col ? restart : 0) + (1 - restart) * sum / node_degrees[node];
      }
    }
  }
  copy(backend, at_cells.matrix(), result.basis.matrix().col_range(first, width));
  for (Index node = 0; node < nodes; ++node) {
    std::ranges::copy(at_nodes.row(node), &result.among_labels(node, first));
  }
}

}  // namespace

Diffusion diffuse(const Context& context, const CellGraph& graph, const Matrix<float>& edges,
                  const Matrix<double>& links, double restart, Index steps,
                  const std::function<void()>& meanwhile) {
  Degrees degrees = find_degrees(context, graph, edges, links);
  const CellSystem system(context, graph, degrees.cells, 1 - restart);
  const DeviceInput<float> device_edges(context.backend(), edges.view());
  Diffusion result{.cell_degrees = std::move(degrees.cells)};
  if (steps == 0) {
    result.basis = DeviceBuffer<float>(context.backend(), edges.rows(), edges.cols());
    system.solve(device_edges.matrix(), result.basis.matrix());
    meanwhile();
    solve_nodes(context, device_edges.matrix(), links, degrees.nodes, restart, result);
    return result;
  }

  const Index nodes = links.rows();
  result.basis = DeviceBuffer<float>(context.backend(), edges.rows(), nodes);
  result.among_labels = result.to_labels = result.from_labels = Matrix<double>(nodes, nodes, 0);
  for (Index node = 0; node < nodes; ++node) {
    result.to_labels(node, node) = 1;
    // On a symmetric graph the walk is reversible: d_l F(l, i) = d_i F(i, l).
    result.from_labels(node, node) = 1 / degrees.nodes[node];
  }
  for (Index first = 0; first < nodes; first += panel_width) {
    take_steps(context, system, device_edges.matrix(), links, degrees.nodes, restart, steps, first,
               result);
  }
  meanwhile();
  return result;
}

Matrix<double> tree_links(const LabelNodes& nodes, const WalkOptions& options, Index leading) {
  Matrix<double> links(leading + nodes.size(), leading + nodes.size(), 0);
  for (NodeId node = 0; node < nodes.size(); ++node) {
    if (const NodeId parent = nodes.parents[node]; parent != LabelNodes::no_parent) {
      links(leading + node, leading + parent) = options.tree_up;
      links(leading + parent, leading + node) = options.tree_down;
    }
  }
  return links;
}

void fetch_product(const Context& context, DeviceMatrix<const float> a, const Matrix<double>& b,
                   MatrixView<float> result) {
  Backend& backend = context.backend();
  const DeviceOutput<float> output(backend, result);
  backend.primitives<DensePrimitives>().multiply(
      a, to_device(backend, converted<float>(b)).matrix(), output.matrix(), {});
  output.fetch();
}

}  // namespace cellwarp::walking
