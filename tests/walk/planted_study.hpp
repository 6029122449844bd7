#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cellwarp/walk.hpp"

namespace cellwarp::test {

struct PlantedDesign {
  Index cells = 300;
  /// The tree is balanced, with 2^levels leaves.
  int levels = 2;
  Index markers_per_type = 12;
  /// Peaks open in one node's types, for each node but the root, and peaks open in all.
  Index peaks_per_node = 10;
  Index broad_peaks = 200;
  /// The mean count of a closed peak, and how much more an open one has.
  double rate = 0.04;
  double fold = 8;
  /// The deviation of ln(depth), and how far it rises from the first type to the last.
  double depth_spread = 0.4;
  double depth_trend = 0;
  std::uint64_t seed = 1;
};

/// scATAC-seq counts of nested cell types. Every peak is a gene's promoter and holds one region;
/// each three regions in a row share a gene. The marker peaks come first.
class PlantedStudy {
 public:
  explicit PlantedStudy(const PlantedDesign& design = {});

  WalkData data;
  SparseMatrix counts;
  std::vector<std::string> cell_types;
  /// The node in which each peak is open, or "Broad".
  std::vector<std::string> peak_nodes;
  Index marker_peaks = 0;

  /// Call after changing `counts`.
  void use_counts();
  /// The counts as an expression or activity matrix, with a gene for each peak.
  GeneMatrix as_gene_matrix(bool is_expression) const;
  double cell_accuracy(const WalkResult& result) const;

 private:
  std::unique_ptr<MemoryCounts> source_;
};

}  // namespace cellwarp::test
