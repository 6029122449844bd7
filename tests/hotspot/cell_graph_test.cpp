#include "cellwarp/cell_graph.hpp"

#include <gmock/gmock.h>

#include "cellwarp/dataset.hpp"
#include "core/machine.hpp"
#include "core/random_matrix.hpp"
#include "hotspot/ring_study.hpp"
#include "support/files.hpp"
#include "support/naive_residuals.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FloatEq;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

SparseMatrix from_rows(const std::vector<std::vector<std::pair<std::int32_t, float>>>& rows) {
  SparseMatrix matrix{.cols = std::ssize(rows)};
  for (const auto& row : rows) {
    for (const auto& [index, value] : row) {
      matrix.push(index, value);
    }
    matrix.end_row();
  }
  return matrix;
}

/// The edges between two nodes, by walking up from the one with the higher number.
Index hops(const Tree& tree, Index a, Index b) {
  Index count = 0;
  for (; a != b; ++count) {
    Index& later = a > b ? a : b;
    later = tree.parent(later);
  }
  return count;
}

/// With chains of single children, a root with one child, and polytomies.
Tree random_tree(Index nodes, Random random) {
  std::vector<Index> parents = {Tree::no_parent, 0};
  while (std::ssize(parents) < nodes) {
    const auto reach = static_cast<std::uint32_t>(std::min<Index>(std::ssize(parents) - 1, 9));
    parents.push_back(std::ssize(parents) - 1 - random.below(reach));
  }
  return {parents, numbered("n", nodes)};
}

class Graphs : public ::testing::Test {
 protected:
  Context context_{{.device = "cpu", .threads = 2}};
};

TEST_F(Graphs, AreTheSumOfTheWeightsAndTheirTranspose) {
  for (const Index cells : {7, 300, 2500}) {
    SparseMatrix directed =
        random_sparse_counts(cells, cells, std::min(0.6, 30.0 / cells), 4, Random(cells));
    std::ranges::for_each(directed.values, [](float& weight) { weight = (weight - 1) / 2; });
    const CellGraph graph(context_, directed);
    for (Index cell = 0; cell < std::min<Index>(cells, 40); ++cell) {
      Vector unit(cells, 0);
      unit[cell] = 1;
      const Vector expected = naive_graph_product(directed, unit);
      const Index node = graph.node_of_cell()[cell];
      const Vector found = dense_row(graph.weights(), node);
      for (Index other = 0; other < cells; ++other) {
        ASSERT_EQ(found[other], expected[graph.cell_of_node()[other]]);
      }
      EXPECT_EQ(graph.degrees()[node], total(expected));
      EXPECT_EQ(std::ssize(graph.weights().row_indices(node)),
                cells - std::ranges::count(expected, 0));
    }
  }
}

TEST_F(Graphs, RefuseBadWeightsByName) {
  const auto names = numbered("c", 2);
  const auto refuses = [&](const SparseMatrix& weights, const std::string& words) {
    EXPECT_THAT([&] { CellGraph(context_, weights, names); },
                ThrowsMessage<InputError>(HasSubstr(words)));
  };
  refuses(from_rows({{{1, -1}}, {}}), "from cell 'c0' to cell 'c1' has weight -1");
  refuses(from_rows({{{1, NAN}}, {}}), "has weight nan");
  refuses(from_rows({{}, {{2, 1}}}), "cell 'c1' has neighbour 2");
  refuses(from_rows({{{1, 1}, {1, 1}}, {}}), "cell 'c0' lists cell 'c1' twice");
  refuses(from_rows({{{0, 1}}, {{0, 0}}}), "no edges");
}

TEST_F(Graphs, SparseDistancesKeepTheNearestStoredEntryWithOrWithoutADiagonal) {
  const SparseMatrix distances = from_rows(
      {{{3, 2}, {1, 5}, {2, 2}}, {{1, 0}, {2, 0}, {0, 5}, {3, 1}}, {{0, INFINITY}, {1, 4}}, {}});
  EXPECT_EQ(neighbor_distances(context_, distances, 2),
            from_rows({{{2, 2}, {3, 2}}, {{2, 0}, {3, 1}}, {{1, 4}}, {}}));
  EXPECT_THAT([&] { neighbor_distances(context_, from_rows({{{1, NAN}}, {}}), 1); },
              ThrowsMessage<InputError>(HasSubstr("from cell 0 to cell 1")));
}

TEST_F(Graphs, DenseDistancesAgreeWithTheSearchEvenForDuplicatePoints) {
  Matrix<double> points(60, 1);
  Matrix<double> distances(60, 60);
  for (Index i = 0; i < 60; ++i) {
    points(i, 0) = i % 7;
    for (Index j = 0; j < 60; ++j) {
      distances(i, j) = std::abs(i % 7 - j % 7);
    }
  }
  EXPECT_EQ(neighbor_distances(context_, distances, 10),
            neighbor_distances(nearest_neighbors(context_, points, {.k = 10}), 10));
}

TEST_F(Graphs, GaussianWeightsTakeTheirWidthFromEachRow) {
  const SparseMatrix neighbors =
      from_rows({{{1, 1}, {2, 2}, {3, 4}}, {{0, 0}, {2, 1}}, {}, {{0, 9}}});
  const SparseMatrix weights = gaussian_weights(context_, neighbors, 2);
  const double sum = std::exp(-0.25) + std::exp(-1) + std::exp(-4);
  const double second = 1 + std::exp(-1);
  EXPECT_THAT(weights.values, ElementsAre(FloatEq(std::exp(-0.25) / sum),
                                          FloatEq(std::exp(-1) / sum), FloatEq(std::exp(-4) / sum),
                                          FloatEq(1 / second), FloatEq(1 - 1 / second), 1));
  EXPECT_THROW(gaussian_weights(context_, neighbors, 0.5), InputError);
}

TEST_F(Graphs, MutualWeightsMoveToTheLowerCell) {
  EXPECT_EQ(merge_mutual_weights(from_rows({{{1, 1}, {2, 2}}, {{0, 4}}, {{1, 8}}})),
            from_rows({{{1, 5}, {2, 2}}, {{0, 0}}, {{1, 8}}}));
}

TEST_F(Graphs, WeightsMatchHotspotsTables) {
  SKIP_WITHOUT_REFERENCE();
  const Dataset dataset(context_, reference_file("hotspot/pbmc/counts.h5ad"));
  const SparseMatrix neighbors =
      neighbor_distances(nearest_neighbors(context_, dataset.embedding<double>("X_pca")), 30);
  for (const std::string name : {"weighted", "unweighted"}) {
    const SparseMatrix weights = merge_mutual_weights(
        name == "weighted" ? gaussian_weights(context_, neighbors) : unit_weights(neighbors));
    const Tsv expected(reference_file("hotspot/pbmc/weights_" + name + ".tsv.gz"), false);
    for (Index entry = 0; entry < weights.entries(); ++entry) {
      ASSERT_NEAR(weights.values[entry], expected.number(entry / 30, entry % 30), 1e-6);
    }
  }
}

TEST_F(Graphs, TreesGiveEveryNearerLeafAndDrawOrShareTheTies) {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const Tree tree = random_tree(120, Random(seed));
    std::vector<Index> leaves = tree.leaves();
    Random(seed).shuffle(leaves.data(), std::ssize(leaves));
    std::vector<std::string> names;
    for (const Index leaf : leaves) {
      names.push_back(tree.name(leaf));
    }
    const Index k = seed == 0 ? std::ssize(leaves) - 1 : static_cast<Index>(seed);
    const SparseMatrix drawn = tree_weights(context_, tree, names, {k, TreeTies::random, seed});
    const SparseMatrix shared = tree_weights(context_, tree, names, {k, TreeTies::shared});

    for (Index cell = 0; cell < std::ssize(leaves); ++cell) {
      std::vector<Index> sorted;
      for (const Index leaf : leaves) {
        sorted.push_back(hops(tree, leaves[cell], leaf));
      }
      std::ranges::sort(sorted);
      const auto ties = std::ranges::equal_range(sorted, sorted[k]);
      const double share = static_cast<double>(sorted.begin() + k + 1 - ties.begin()) / ties.size();
      const Vector drawn_row = dense_row(drawn, cell);
      const Vector shared_row = dense_row(shared, cell);
      ASSERT_EQ(total(drawn_row), k);
      for (Index other = 0; other < std::ssize(leaves); ++other) {
        const Index distance = hops(tree, leaves[cell], leaves[other]);
        const double sure = other != cell && distance < sorted[k] ? 1 : 0;
        ASSERT_NEAR(shared_row[other], distance == sorted[k] ? share : sure, 1e-6);
        ASSERT_TRUE(distance == sorted[k] || drawn_row[other] == sure);
      }
    }
  }
}

TEST_F(Graphs, TiesInAHugePolytomyAreDrawnEvenlyAndByTheSeed) {
  const Index cells = 50'000;
  std::vector<Index> parents(cells + 1, 0);
  parents[0] = Tree::no_parent;
  const std::vector<std::string> names = numbered("n", cells + 1);
  const Tree star(parents, names);
  const auto leaves = std::span(names).subspan(1);

  const SparseMatrix drawn = tree_weights(context_, star, leaves, {.k = 4, .seed = 1});
  Vector tenths(10, 0);
  for (const std::int32_t cell : drawn.indices) {
    ++tenths[cell * 10 / cells];
  }
  EXPECT_THAT(tenths, ::testing::Each(::testing::DoubleNear(20'000, 600)));
  EXPECT_TRUE(drawn == tree_weights(Context({.device = "cpu", .threads = 1}), star, leaves,
                                    {.k = 4, .seed = 1}));
  EXPECT_FALSE(drawn == tree_weights(context_, star, leaves, {.k = 4, .seed = 2}));

  const Context small({.device = "cpu", .memory_bytes = Index{8} << 30});
  EXPECT_THAT([&] { tree_weights(small, star, leaves, {.ties = TreeTies::shared}); },
              ThrowsMessage<InputError>(HasSubstr("instead of sharing")));
}

TEST_F(Graphs, AreRefusedBeyondTheMemoryBudget) {
  constexpr Index cells = 100'000;
  constexpr Index k = 30;
  SparseMatrix ring{.cols = cells};
  for (Index cell = 0; cell < cells; ++cell) {
    for (Index step = 1; step <= k; ++step) {
      ring.push(static_cast<std::int32_t>((cell + step) % cells), 1);
    }
    ring.end_row();
  }
  return_freed_memory();
  const Context tight({.device = "cpu", .memory_bytes = resident_memory_bytes() + (40 << 20)});
  EXPECT_THAT([&] { CellGraph(tight, ring); }, ThrowsMessage<InputError>(HasSubstr("--memory")));
}

TEST_F(Graphs, TreeLeavesMustBeTheCells) {
  const std::vector<std::string> cells = {"a", "b", "c"};
  EXPECT_THAT(
      [&] { tree_weights(context_, parse_newick("((a,b),x);"), cells, {.k = 1}); },
      ThrowsMessage<InputError>(AllOf(HasSubstr("not cells: 'x'"), HasSubstr("not leaves: 'c'"))));
  EXPECT_THAT([&] { tree_weights(context_, parse_newick("((a,b),(c,a));"), cells, {.k = 1}); },
              ThrowsMessage<InputError>(HasSubstr("two leaves named 'a'")));
}

TEST_F(Graphs, TreeSearchMatchesTheHopsOfARealLineage) {
  SKIP_WITHOUT_REFERENCE();
  const Tsv expected(reference_file("hotspot/lineage/hops.tsv.gz"));
  const std::vector<std::string> cells = expected.texts("Cell");
  const Tree tree = read_newick(reference_file("hotspot/lineage/tree.nwk"));
  std::map<std::string, Index> leaf_of;
  for (const Index leaf : tree.leaves()) {
    leaf_of[tree.name(leaf)] = leaf;
  }
  const SparseMatrix shared = tree_weights(context_, tree, cells, {.ties = TreeTies::shared});
  for (Index cell = 0; cell < expected.rows(); ++cell) {
    Vector distances;
    for (const std::int32_t other : shared.view().row_indices(cell)) {
      distances.push_back(hops(tree, leaf_of[cells[cell]], leaf_of[cells[other]]));
    }
    const double farthest = std::ranges::max(distances);
    ASSERT_EQ(farthest, expected.number(cell, "kth_hops"));
    ASSERT_EQ(std::ranges::count(distances, farthest), expected.number(cell, "n_tied"));
    ASSERT_EQ(distances.size(),
              expected.number(cell, "n_closer") + expected.number(cell, "n_tied"));
  }
}

}  // namespace
}  // namespace cellwarp::test
