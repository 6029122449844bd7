// Whole walks on every device, against the definition: the inverse of the full matrix.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "planted_study.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

Matrix<double> all_pairs_jaccard(SparseView counts) {
  Matrix<double> similarities(counts.rows, counts.rows);
  for (Index i = 0; i < counts.rows; ++i) {
    for (Index j = 0; j < counts.rows; ++j) {
      std::vector<std::int32_t> shared;
      std::ranges::set_intersection(counts.row_indices(i), counts.row_indices(j),
                                    std::back_inserter(shared));
      similarities(i, j) =
          static_cast<double>(shared.size()) /
          (counts.row_indices(i).size() + counts.row_indices(j).size() - shared.size());
    }
  }
  return similarities;
}

/// Whether column j is among the k + 1 largest of row i, the earlier one winning a tie.
Matrix<int> neighborhoods(const Matrix<double>& similarities, Index k) {
  Matrix<int> members(similarities.rows(), similarities.rows(), 0);
  for (Index i = 0; i < members.rows(); ++i) {
    std::vector<Index> order(members.rows());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](Index j) { return similarities(i, j); });
    std::for_each_n(order.begin(), k + 1, [&](Index j) { members(i, j) = 1; });
  }
  return members;
}

/// The walk's transition matrix, with the label nodes first.
Matrix<double> transitions(const Matrix<double>& cell_graph, const WalkResult& result,
                           const WalkOptions& options) {
  const Index nodes = result.nodes.size();
  Matrix<double> weights(nodes + cell_graph.rows(), nodes + cell_graph.rows(), 0);
  for (NodeId node = 0; node < nodes; ++node) {
    if (const NodeId parent = result.nodes.parents[node]; parent >= 0) {
      weights(node, parent) = options.tree_up;
      weights(parent, node) = options.tree_down;
    }
  }
  for (Index cell = 0; cell < cell_graph.rows(); ++cell) {
    std::ranges::copy(cell_graph.row(cell), &weights(nodes + cell, nodes));
    weights(nodes + cell, nodes + cell) = options.self_loops ? 1 : 0;
    for (NodeId leaf = 0; leaf < result.nodes.leaves; ++leaf) {
      weights(leaf, nodes + cell) = weights(nodes + cell, leaf) =
          result.label_weights[result.nodes.sets[leaf]] * result.label_edges(cell, leaf);
    }
  }
  for (Index row = 0; row < weights.rows(); ++row) {
    const double degree = std::reduce(weights.row(row).begin(), weights.row(row).end());
    std::ranges::for_each(weights.row(row), [&](double& weight) { weight /= degree; });
  }
  return weights;
}

/// F = r I + (1 - r) W F, applied `steps` times from the identity, or until nothing changes.
Matrix<double> naive_influence(const Matrix<double>& walk, const WalkOptions& options) {
  const Index size = walk.rows();
  Matrix<double> influence(size, size, 0);
  for (Index i = 0; i < size; ++i) {
    influence(i, i) = 1;
  }
  const Index steps =
      options.steps > 0 ? options.steps : std::lround(-23 / std::log(1 - options.restart));
  for (Index step = 0; step < steps; ++step) {
    Matrix<double> next(size, size, 0);
    for (Index i = 0; i < size; ++i) {
      next(i, i) = options.restart;
      for (Index k = 0; k < size; ++k) {
        for (Index j = 0; j < size; ++j) {
          next(i, j) += (1 - options.restart) * walk(i, k) * influence(k, j);
        }
      }
    }
    influence = next;
  }
  return influence;
}

class Diffusion : public DeviceTest {
 protected:
  void expect_naive_walk(const Matrix<double>& cell_graph, const WalkOptions& options,
                         double tolerance = 2e-5) const {
    const WalkResult result = walk(context(), study_.data, options);
    const Matrix<double> expected =
        naive_influence(transitions(cell_graph, result, options), options);
    const Index nodes = result.nodes.size();
    const SparseView counts = study_.counts;
    for (Index node = 0; node < nodes; ++node) {
      std::vector<double> sums(counts.cols);
      double largest = 0;
      for (Index cell = 0; cell < counts.rows; ++cell) {
        largest = std::max(largest, expected(nodes + cell, node));
        std::ranges::for_each(counts.row_indices(cell),
                              [&](Index peak) { sums[peak] += expected(node, nodes + cell); });
      }
      for (Index cell = 0; cell < counts.rows; ++cell) {
        ASSERT_NEAR(result.cells.influence(cell, node), expected(nodes + cell, node),
                    tolerance * largest);
      }
      for (Index other = 0; other < nodes; ++other) {
        ASSERT_NEAR(result.label_influence(node, other), expected(node, other),
                    tolerance * expected(other, other));
      }
      for (Index peak = 0; peak < counts.cols; ++peak) {
        if (const Index open = result.regions.labels[peak].open_cells; open > 0) {
          ASSERT_NEAR(result.regions.influence(peak, node) * open, sums[peak],
                      5 * tolerance * sums[peak] + 1e-12);
        }
      }
    }
  }

  /// Gives the cells a latent space, and returns their distances with a minus sign.
  Matrix<double> place_cells() {
    const Index cells = jaccard_.rows();
    Matrix<double>& latent = study_.data.latent = Matrix<double>(cells, 2);
    for (Index i = 0; i < latent.size(); ++i) {
      latent.values()[i] = std::sin(1.0 * i * i);
    }
    Matrix<double> closeness(cells, cells);
    for (Index i = 0; i < closeness.size(); ++i) {
      closeness.values()[i] = -std::hypot(latent(i / cells, 0) - latent(i % cells, 0),
                                          latent(i / cells, 1) - latent(i % cells, 1));
    }
    return closeness;
  }

  PlantedStudy study_{{.cells = 70, .markers_per_type = 6, .peaks_per_node = 4, .broad_peaks = 90}};
  const Matrix<double> jaccard_ = all_pairs_jaccard(study_.counts);
};

TEST_P(Diffusion, AllPairsMatchTheDefinition) {
  expect_naive_walk(jaccard_, {});
}

TEST_P(Diffusion, ADirectedTreeWithoutSelfLoopsMatches) {
  expect_naive_walk(jaccard_, {.self_loops = false, .restart = 0.3, .tree_down = 0.1});
}

TEST_P(Diffusion, AFewStepsMatch) {
  expect_naive_walk(jaccard_, {.steps = 4});
}

TEST_P(Diffusion, TheFactoredGraphComesClose) {
  expect_naive_walk(jaccard_, {.graph = CellGraphKind::factored}, 5e-3);
}

TEST_P(Diffusion, TheCosineGraphMatches) {
  const SparseView counts = study_.counts;
  Matrix<double> graph = jaccard_;
  for (Index i = 0; i < graph.rows(); ++i) {
    for (Index j = 0; j < graph.cols(); ++j) {
      const double size = counts.row_indices(i).size();
      const double other = counts.row_indices(j).size();
      const double shared = jaccard_(i, j) * (size + other) / (1 + jaccard_(i, j));
      graph(i, j) = shared / std::sqrt(size * other);
    }
  }
  expect_naive_walk(graph, {.graph = CellGraphKind::cosine});
}

TEST_P(Diffusion, TheDistanceGraphMatches) {
  Matrix<double> graph = place_cells();
  const double largest = -std::ranges::min(graph.values());
  for (double& weight : graph.values()) {
    weight = 1 + weight / largest;
  }
  expect_naive_walk(graph, {.graph = CellGraphKind::distance});
}

TEST_P(Diffusion, TheNearestNeighborGraphMatches) {
  const Matrix<int> members = neighborhoods(jaccard_, 5);
  Matrix<double> graph = jaccard_;
  for (Index i = 0; i < graph.size(); ++i) {
    graph.values()[i] *= std::max(members.values()[i], members(i % graph.rows(), i / graph.rows()));
  }
  expect_naive_walk(graph, {.graph = CellGraphKind::knn, .k = 5});
}

TEST_P(Diffusion, TheSharedNeighborGraphMatches) {
  constexpr Index k = 12;
  const Index cells = jaccard_.rows();
  const Matrix<int> members = neighborhoods(place_cells(), k - 1);
  Matrix<double> graph(cells, cells);
  for (Index i = 0; i < graph.size(); ++i) {
    const auto own = members.row(i / cells);
    const double shared =
        std::inner_product(own.begin(), own.end(), members.row(i % cells).begin(), 0);
    graph.values()[i] = shared / (2 * k - shared) >= 1.0 / 15 ? shared / (2 * k - shared) : 0;
  }
  expect_naive_walk(graph, {.graph = CellGraphKind::snn, .k = k});
}

INSTANTIATE_ON_ALL_DEVICES(Diffusion);

}  // namespace
}  // namespace cellwarp::test
