#pragma once

// From a notion of which cells are alike to the graph that Hotspot's statistics use:
//
//     neighbours and distances  ->  directed weights A  ->  CellGraph, S = A + A'
//
// Neighbours and weights are cells x cells sparse matrices. Their rows may differ in length, and a
// row of neighbours runs from the nearest to the farthest.

#include <cstdint>
#include <span>
#include <string>

#include "cellwarp/context.hpp"
#include "cellwarp/knn.hpp"
#include "cellwarp/matrix.hpp"
#include "cellwarp/tree.hpp"

namespace cellwarp {

/// The first `k` neighbours of each cell. Distances are 1 if `graph` has none.
SparseMatrix neighbor_distances(const NeighborGraph& graph, Index k);

/// The `k` smallest stored entries of each row outside the diagonal, or all if there are fewer.
/// Ties go to the lower index. Throws InputError for a distance that is negative or NaN; an
/// infinite one means that the two cells are not neighbours.
SparseMatrix neighbor_distances(const Context& context, SparseView distances, Index k,
                                std::span<const std::string> cell_names = {});
SparseMatrix neighbor_distances(const Context& context, MatrixView<const double> distances, Index k,
                                std::span<const std::string> cell_names = {});

/// A weight of 1 for every stored entry.
SparseMatrix unit_weights(SparseMatrix neighbors);

/// A weight of 1 for every positive entry of a graph that already has weights.
SparseMatrix binary_weights(SparseMatrix weights);

/// Weights exp(-d^2 / h^2) that add up to 1 in each row. The width h of a row of k neighbours is
/// the distance to neighbour number ceil(k / neighborhood_factor); the factor is at least 1.
SparseMatrix gaussian_weights(const Context& context, SparseMatrix neighbors,
                              double neighborhood_factor = 3);

/// What to do with the leaves that tie for a cell's last places.
enum class TreeTies {
  /// Draw among them, independently for each cell.
  random,
  /// Take them all, and divide the weight of the remaining places among them.
  shared,
};

struct TreeNeighborOptions {
  Index k = 30;
  TreeTies ties = TreeTies::random;
  std::uint64_t seed = 0;
};

/// Weights for each cell's `k` nearest leaves of a lineage tree, counting edges and ignoring branch
/// lengths. Throws InputError unless the leaves are named exactly as the cells.
SparseMatrix tree_weights(const Context& context, const Tree& tree,
                          std::span<const std::string> cell_names,
                          const TreeNeighborOptions& options = {});

/// The same entries with every undirected edge counted once, as in Hotspot's `weights` table: two
/// cells that list each other have their summed weight in the lower one's row and 0 in the other.
SparseMatrix merge_mutual_weights(SparseView weights);

/// A symmetric graph without loops. Its nodes are the cells, renumbered so that neighbours lie
/// close together in memory.
class CellGraph {
 public:
  /// S = A + A' for directed weights A. Zeros and the diagonal are ignored. Throws InputError for a
  /// weight that is negative or not finite, a neighbour listed twice, or a graph without edges.
  CellGraph(const Context& context, SparseView weights,
            std::span<const std::string> cell_names = {});

  Index cells() const { return weights_.rows(); }
  /// The number of undirected edges.
  Index edges() const { return weights_.entries() / 2; }

  /// S, by node, up to a constant factor on which no statistic depends. Rows are not sorted.
  SparseView weights() const { return weights_; }
  /// The row sums of `weights`.
  std::span<const double> degrees() const { return degrees_; }
  std::span<const std::int32_t> cell_of_node() const { return cell_of_node_; }
  std::span<const std::int32_t> node_of_cell() const { return node_of_cell_; }

 private:
  SparseMatrix weights_;
  Array<double> degrees_;
  Array<std::int32_t> cell_of_node_;
  Array<std::int32_t> node_of_cell_;
};

}  // namespace cellwarp
