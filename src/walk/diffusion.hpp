#pragma once

#include <functional>

#include "cellwarp/walk.hpp"
#include "walk/cell_graph.hpp"

namespace cellwarp::walking {

/// The influence F between label nodes and cells. F(u, v) is the chance that a walk which restarts
/// at u is at v. For a cell i and a node l:
///
///     F(i, l) = (basis * to_labels)(i, l)
///     F(l, i) = (basis * from_labels)(i, l) * cell_degrees[i]
struct Diffusion {
  DeviceBuffer<float> basis;
  Matrix<double> to_labels;
  Matrix<double> from_labels;
  Matrix<double> among_labels;
  Array<double> cell_degrees;
};

/// `edges` holds the weights between the cells and the first nodes. `links` holds those from each
/// node to each other. With `steps`, the walk ends after so many, and `links` must be symmetric.
/// `meanwhile` is called once, at a time when a GPU is busy and the host would only wait for it.
Diffusion diffuse(
    const Context& context, const CellGraph& graph, const Matrix<float>& edges,
    const Matrix<double>& links, double restart, Index steps = 0,
    const std::function<void()>& meanwhile = [] {});

/// The `links` of the trees, behind `leading` nodes that have none.
Matrix<double> tree_links(const LabelNodes& nodes, const WalkOptions& options, Index leading = 0);

/// result = a * b, made on the device.
void fetch_product(const Context& context, DeviceMatrix<const float> a, const Matrix<double>& b,
                   MatrixView<float> result);

}  // namespace cellwarp::walking
