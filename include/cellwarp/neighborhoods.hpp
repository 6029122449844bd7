#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cellwarp/abundance.hpp"

namespace cellwarp {

struct NeighborhoodStudy {
  /// Cells x dimensions.
  Matrix<double> latent;
  /// For each cell, a position in `design.samples`. A cell with -1 shapes the graph, but is not
  /// counted.
  std::vector<std::int32_t> sample_of_cell;
  SampleDesign design;
  /// Optional: a tree, and each cell's leaf or -1.
  std::optional<PopulationTree> tree;
  std::vector<std::int32_t> leaf_of_cell;
};

/// The hypothesis that `weights`, rows x covariates, times the covariates' effects is 0.
struct NeighborhoodHypothesis {
  std::string name;
  Matrix<double> weights;
};

struct NeighborhoodOptions {
  Index k = 21;
  /// The leading dimensions of the embedding that are used.
  Index dimensions = 30;
  /// The share of cells drawn as starting points.
  double sampled_share = 0.1;
  /// A neighbourhood belongs to the deepest node that holds this share of its cells.
  double node_share = 0.7;
  /// Empty tests each covariate.
  std::vector<NeighborhoodHypothesis> hypotheses;
  std::uint64_t seed = 0;
};

/// An index cell and its neighbours in the symmetrised graph.
struct Neighborhood {
  Index index_cell = 0;
  /// Ascending.
  std::vector<std::int32_t> cells;
  /// From the index cell to its k-th neighbour.
  double radius = 0;
  /// With a tree: the node that it belongs to, and the share of its cells under that node.
  Index node = 0;
  double node_share = 1;
};

struct NeighborhoodTest {
  /// A natural logarithm, per unit of the covariate. NaN for a hypothesis of several rows.
  double log_fold_change = 0;
  double f = 0;
  /// A natural logarithm. NaN, like the rest, where no cell or no residual freedom is left.
  double log_p = 0;
  /// Benjamini-Hochberg, with each neighbourhood weighted by one over its radius.
  double fdr = 0;
};

struct NeighborhoodTests {
  std::string hypothesis;
  /// Of each neighbourhood's share of all cells, relative to the typical region's.
  std::vector<NeighborhoodTest> versus_total;
  /// With a tree: of its share of its node.
  std::vector<NeighborhoodTest> versus_parent;
  /// As `versus_total`, with Milo's normalisation, which mistakes unequal depth for an effect.
  std::vector<NeighborhoodTest> milo;
};

struct NeighborhoodResult {
  std::vector<Neighborhood> neighborhoods;
  /// Neighbourhoods x samples.
  Matrix<float> counts;
  std::vector<NeighborhoodTests> tests;
};

/// Tests overlapping neighbourhoods of cells for changes in abundance, as Milo does. Timed as
/// stages "knn", "neighborhoods" and "fit". Equal bits for any thread count.
///
/// Throws InputError for a design of deficient rank, a sample without cells, and a hypothesis that
/// repeated measures leave untestable.
NeighborhoodResult test_neighborhoods(const Context& context, const NeighborhoodStudy& study,
                                      const NeighborhoodOptions& options = {});

}  // namespace cellwarp
