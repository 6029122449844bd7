#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cellwarp/cell_graph.hpp"
#include "cellwarp/counts.hpp"
#include "cellwarp/null_model.hpp"

namespace cellwarp::test {

struct RingOptions {
  Index cells = 400;
  Index genes = 40;
  /// Gene g belongs to program g / genes_per_program, which is high on its own arc of the ring.
  /// The other genes have no pattern.
  Index programs = 0;
  Index genes_per_program = 8;
  Index k = 10;
  /// The mean counts of the genes without a pattern are spread evenly, in logarithm, over this
  /// range.
  double least_mean = 0.05;
  double greatest_mean = 5;
  /// How much log depth follows the position on the ring.
  double depth_trend = 0;
  /// Arcs of the ring, in each of which every gene has a level of its own.
  Index batches = 1;
  std::uint64_t seed = 1;
};

/// Overdispersed counts in cells that lie on a ring, in shuffled order.
struct RingStudy {
  explicit RingStudy(const RingOptions& options);

  MemoryCounts counts() const { return {genes.view(), Axis::features}; }
  CellModel model(NullModel null_model = NullModel::danb) const { return {null_model, depth}; }

  /// Genes x cells.
  SparseMatrix genes;
  std::vector<double> depth;
  std::vector<double> angles;
  std::vector<std::int32_t> batch;
  /// Each cell lists `k` of the 3k nearest, so only some edges are mutual.
  SparseMatrix weights;
};

/// Such as "cell0" to "cell9".
std::vector<std::string> numbered(const std::string& prefix, Index count);

}  // namespace cellwarp::test
