#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cellwarp/walk.hpp"
#include "graph/binary_matrix.hpp"
#include "walk/depth_strata.hpp"

namespace cellwarp::walking {

/// A cell that would have another leaf as its label if a site's own peaks were no markers.
struct Relabelling {
  std::int32_t cell;
  NodeId from;
  NodeId to;
};

/// Tests whether a site's open cells lie under a node more often than their depths explain.
///
/// Given how many cells of each depth stratum are open, the count under a node has a known mean.
/// Its tail is taken from the binomial of that mean, which is wider than the true distribution. The
/// node of least p-value is chosen. That value is adjusted by adding up, over the nodes, the chance
/// that each would give one as small; for discrete tests this is sharper than Bonferroni's product.
class NodeTest {
 public:
  /// `labels` is cells x label sets. All arguments must outlive this.
  NodeTest(const LabelNodes& nodes, const Matrix<NodeId>& labels,
           std::span<const std::int32_t> depths, Index sites);

  /// Takes the open cells of each site among the cells from `first_cell`.
  void count(Workers workers, Index first_cell, const graph::BinaryMatrix& open_cells);

  /// Fills in `open_cells` and the fields of both tests.
  RegionLabel test(Index site, std::span<const Relabelling> relabellings,
                   double significance) const;

 private:
  /// Strata x leaves.
  struct Composition {
    Matrix<double> cells;
    Matrix<double> depth;
  };

  std::vector<double> expected_counts(Index site, const Composition& composition) const;
  void test_by_depth_share(std::vector<Index> counts, double significance,
                           RegionLabel& label) const;

  const LabelNodes& nodes_;
  const Matrix<NodeId>& labels_;
  std::span<const std::int32_t> depths_;
  DepthStrata strata_;
  std::vector<double> log_factorials_;
  Composition composition_;
  std::vector<double> stratum_cells_;
  std::vector<double> stratum_depths_;
  /// The part of all depth that lies under each node.
  std::vector<double> depth_shares_;
  /// Open cells, by site.
  Matrix<std::int32_t> by_stratum_;
  Matrix<std::int32_t> by_leaf_;
};

}  // namespace cellwarp::walking
