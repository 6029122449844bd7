#include "graph/locality_order.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "core/random_matrix.hpp"
#include "graph/binary_matrix.hpp"

namespace cellwarp::graph {
namespace {

/// Node i is in cluster i % clusters, and one edge in twenty leaves its cluster.
SparseMatrix interleaved_clusters(std::int32_t nodes, std::int32_t clusters, int degree) {
  Random random(1);
  SparseMatrix graph{.cols = nodes};
  for (std::int32_t node = 0; node < nodes; ++node) {
    for (int edge = 0; edge < degree; ++edge) {
      const std::uint32_t inside = random.below(nodes / clusters) * clusters + node % clusters;
      graph.push(random.below(20) == 0 ? random.below(nodes) : inside, static_cast<float>(edge));
    }
    graph.end_row();
  }
  return graph;
}

TEST(LocalityOrder, PlacesEveryNodeOnce) {
  for (const Index nodes : {0, 1, 200}) {
    for (const double density : {0.0, 0.004, 0.5}) {
      Array<std::int32_t> order =
          locality_order(random_sparse_counts(nodes, nodes, density, 1, Random(1)));
      std::ranges::sort(order);
      Array<std::int32_t> expected(nodes);
      std::iota(expected.begin(), expected.end(), 0);
      EXPECT_EQ(order, expected);
    }
  }
}

TEST(LocalityOrder, KeepsClustersTogetherDespiteStrayEdges) {
  constexpr std::int32_t cluster_size = 1000;
  const SparseMatrix graph = interleaved_clusters(20 * cluster_size, 20, 45);
  const SparseMatrix ordered = reorder(2, graph, locality_order(graph));
  Index near = 0;
  for (Index node = 0; node < ordered.rows(); ++node) {
    near += std::ranges::count_if(ordered.view().row_indices(node), [&](Index other) {
      return std::abs(other - node) < cluster_size;
    });
  }
  EXPECT_GT(near, 0.85 * graph.entries());
}

TEST(LocalityOrder, ReorderingKeepsEachRowsSequence) {
  const SparseMatrix graph = interleaved_clusters(60, 3, 4);
  const Array<std::int32_t> order = locality_order(graph);
  EXPECT_EQ(reorder(1, reorder(1, graph, order), inverse_order(order)), graph);
}

TEST(BinaryMatrix, TransposeListsTheRowsOfEachColumn) {
  const SparseMatrix sets = random_sparse_counts(30, 2 * band_width + 5, 0.1, 1, Random(1));
  const BinaryMatrix columns = transpose(2, to_binary_blocks(2, sets)[0]);
  std::vector<std::vector<std::uint16_t>> expected(sets.cols);
  for (Index row = 0; row < sets.rows(); ++row) {
    for (const std::int32_t col : sets.view().row_indices(row)) {
      expected[col].push_back(row);
    }
  }
  for (Index col = 0; col < sets.cols; ++col) {
    ASSERT_TRUE(std::ranges::equal(columns.entries(0, col), expected[col])) << col;
  }
}

}  // namespace
}  // namespace cellwarp::graph
