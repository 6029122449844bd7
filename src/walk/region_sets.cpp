#include "walk/region_sets.hpp"

#include <cmath>
#include <numeric>

#include "stats/quantile.hpp"
#include "walk/diffusion.hpp"
#include "walk/label_edges.hpp"

namespace cellwarp::walking {
namespace {

constexpr double default_set_weight = 0.01;

/// The median over the sets of 1 - entropy / ln(leaves), of each set's influence on the leaves.
double median_specificity(const Matrix<double>& influence, Index leaves) {
  std::vector<double> specificities;
  for (Index set = 0; set < influence.rows(); ++set) {
    const auto row = influence.row(set).first(leaves);
    const double total = std::reduce(row.begin(), row.end());
    double entropy = 0;
    for (const double value : row) {
      entropy -= value > 0 ? value / total * std::log(value / total) : 0;
    }
    specificities.push_back(total > 0 ? 1 - entropy / std::log(leaves) : 0);
  }
  return stats::median(specificities);
}

/// The edges between cells and redrawn sets. Each draw is one pass over the counts.
class RandomSetEdges {
 public:
  RandomSetEdges(const Context& context, const WalkData& data, Index cells)
      : context_(context),
        sets_(data.region_sets),
        peaks_(data.peaks),
        by_cell_(orient(context, *data.counts, Axis::cells)),
        cells_(cells) {}

  Matrix<float> draw(Random random) const {
    const SparseMatrix weights =
        weigh_region_sets(sets_.redraw(context_, random), peaks_, by_cell_->shape().features);
    WeightedShares shares(context_, weights, cells_);
    by_cell_->scan(context_, block_entries, [&](const CountBlock& block) { shares.add(block); });
    return shares.take_shares();
  }

 private:
  const Context& context_;
  SetPermutation sets_;
  IntervalIndex peaks_;
  std::unique_ptr<CountSource> by_cell_;
  Index cells_;
};

}  // namespace

RegionSetScores score_region_sets(const Context& context, const WalkData& data,
                                  const CellGraph& graph, const EdgePermutation& labels,
                                  std::span<const double> leaf_weights, Matrix<float> set_edges) {
  const LabelNodes& nodes = labels.nodes;
  const WalkOptions& options = labels.options;
  const Index sets = set_edges.cols();
  const Matrix<double> links = tree_links(nodes, options, sets);
  const auto influence_of = [&](const Matrix<float>& to_sets, const Matrix<float>& to_leaves,
                                double set_weight) {
    Matrix<float> edges(graph.cells(), sets + nodes.leaves);
    for (Index cell = 0; cell < edges.rows(); ++cell) {
      const auto after_sets =
          std::ranges::transform(to_sets.row(cell), edges.row(cell).begin(), [&](float edge) {
            return static_cast<float>(set_weight * edge);
          }).out;
      std::ranges::transform(to_leaves.row(cell), leaf_weights, after_sets, std::multiplies());
    }
    const Matrix<double> all =
        diffuse(context, graph, edges, links, options.restart, options.steps).among_labels;
    Matrix<double> influence(sets, nodes.size());
    for (Index set = 0; set < sets; ++set) {
      std::ranges::copy(all.row(set).subspan(sets), influence.row(set).begin());
    }
    return influence;
  };

  RegionSetScores scores{.weight = options.region_set_weight.value.value_or(default_set_weight)};
  if (options.region_set_weight.tune) {
    double best = -1;
    for (const double weight : options.weight_grid) {
      if (const double value =
              median_specificity(influence_of(set_edges, labels.edges, weight), nodes.leaves);
          value > best) {
        best = value;
        scores.weight = weight;
      }
    }
  }
  scores.influence = influence_of(set_edges, labels.edges, scores.weight);
  if (options.permute_regions) {
    const RandomSetEdges random_sets(context, data, graph.cells());
    scores.z = permutation_z(context, options, scores.influence, [&](Random random) {
      return influence_of(random_sets.draw(random), labels.edges, scores.weight);
    });
  } else if (options.permutations > 0) {
    scores.z = permutation_z(context, options, scores.influence, [&](Random random) {
      return influence_of(set_edges, labels.redraw(context, random), scores.weight);
    });
  }
  scores.edges = std::move(set_edges);
  return scores;
}

}  // namespace cellwarp::walking
