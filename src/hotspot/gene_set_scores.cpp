#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "backend/dense.hpp"
#include "cellwarp/hotspot.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "hotspot/gene_batches.hpp"
#include "hotspot/gene_tiles.hpp"
#include "stats/leading_eigenvector.hpp"

// A set's score is P w, where P = 0.9 diag(1/D) S Y + 0.1 Y has centred columns and w is the
// leading eigenvector of P'P. If P does not fit in memory, it is made again for each use.

namespace cellwarp {
namespace hotspot {
namespace {

constexpr float neighbor_share = 0.9F;
constexpr float own_share = 0.1F;

Array<float> inverse_degrees(const CellGraph& graph) {
  Array<float> inverses;
  for (const double degree : graph.degrees()) {
    inverses.push_back(degree > 1e-30 ? static_cast<float>(1 / degree) : 0);
  }
  return inverses;
}

class SetScorer {
 public:
  SetScorer(const Context& context, const CellGraph& graph, const CellModel& model)
      : context_(context),
        backend_(context.backend()),
        cells_(graph.cells()),
        tiles_(context, graph, model),
        inverse_degrees_(to_device(backend_, inverse_degrees(graph))),
        smoothing_{.scale = neighbor_share,
                   .row_scale = inverse_degrees_.span(),
                   .input_scale = own_share} {}

  /// By node, and not yet centred.
  Array<float> score(const CountSource& genes) const {
    const Index count = genes.shape().features;
    require_memory(context_, count * count * Index{sizeof(double)},
                   fmt::format("the covariances of a set of {} genes", count));
    Matrix<double> scatter(count, count, 0);
    const TilePlan plan = tiles_.plan(count);
    const Set set{
        genes, plan, {backend_, count}, tiles_.allocate(std::min(plan.held_genes, count))};
    find_scatter(set, scatter);
    const std::vector<double> loadings = stats::leading_eigenvector(scatter);
    return combine(set, Array<float>(loadings.begin(), loadings.end()));
  }

 private:
  struct Set {
    const CountSource& genes;
    TilePlan plan;
    GeneTotals totals;
    /// Columns of P.
    TileBuffer held;
  };

  /// Fills the lower triangle of P'P.
  void find_scatter(const Set& set, Matrix<double>& scatter) const {
    const Index count = scatter.rows();
    const TilePlan& plan = set.plan;
    const DeviceOutput<double> output(backend_, scatter.view());
    const TileBuffer passing = tiles_.allocate(count > plan.held_genes ? plan.chunk_genes : 0);
    for (Index first_held = 0; first_held < count; first_held += plan.held_genes) {
      const auto held = set.held.genes(0, std::min(plan.held_genes, count - first_held));
      const auto visit = [&](Index first, DeviceTiles<const float> residuals) {
        const Index size = residuals.cols();
        const bool is_held = first < first_held + held.cols();
        const auto smoothed =
            is_held ? held.col_range(first - first_held, size) : passing.genes(0, size);
        tiles_.smooth(residuals, smoothed, smoothing_);
        tiles_.primitives().column_sums(smoothed, {}, set.totals.smoothed_sums(first, size));
        tiles_.multiply_lower(smoothed, first, held, first_held, output.matrix());
      };
      tiles_.for_each_chunk(set.genes, first_held, count, plan, set.totals.device_fits(), visit);
    }
    set.totals.fetch();
    output.fetch();
    for (Index a = 0; a < count; ++a) {
      for (Index b = 0; b <= a; ++b) {
        scatter(a, b) -= set.totals.smoothed_sum(a) * set.totals.smoothed_sum(b) / cells_;
      }
    }
  }

  Array<float> combine(const Set& set, const Array<float>& loadings) const {
    const Index count = std::ssize(loadings);
    const DeviceInput<float> weights(backend_, MatrixView<const float>{loadings.data(), count, 1});
    DeviceBuffer<float> score(backend_, cells_, 1);
    score.zero();
    const auto add = [&](Index first, DeviceTiles<const float> smoothed) {
      for (Index tile = 0; tile < smoothed.count(); ++tile) {
        const Index size = smoothed.cols_in(tile);
        backend_.primitives<DensePrimitives>().multiply(
            smoothed.tile(tile).col_range(0, size),
            weights.matrix().row_range(first + tile * smoothed.width(), size), score.matrix(),
            {.keep = 1});
      }
    };
    const auto smooth_and_add = [&](Index first, DeviceTiles<const float> residuals) {
      const DeviceTiles<float> smoothed = set.held.genes(0, residuals.cols());
      tiles_.smooth(residuals, smoothed, smoothing_);
      add(first, smoothed);
    };
    if (count <= set.plan.held_genes) {
      add(0, set.held.genes(0, count));
    } else {
      tiles_.for_each_chunk(set.genes, 0, count, set.plan, set.totals.device_fits(),
                            smooth_and_add);
    }
    return to_host(backend_, score.span());
  }

  const Context& context_;
  Backend& backend_;
  Index cells_;
  GeneTiles tiles_;
  DeviceBuffer<float> inverse_degrees_;
  PanelUpdate smoothing_;
};

}  // namespace
}  // namespace hotspot

Matrix<float> gene_set_scores(const Context& context, const CountSource& counts,
                              const CellGraph& graph, const CellModel& model,
                              std::span<const std::vector<Index>> sets) {
  using namespace hotspot;
  Stage stage(context, "modules", std::ssize(sets));
  check_inputs(counts, graph, model);
  std::vector<Index> members;
  for (Index set = 0; set < std::ssize(sets); ++set) {
    if (sets[set].empty()) {
      fail_input("gene set {} is empty, so it has no score", set);
    }
    members.insert(members.end(), sets[set].begin(), sets[set].end());
  }
  require_memory(context, graph.cells() * std::ssize(sets) * Index{sizeof(float)},
                 fmt::format("the scores of {} gene sets", sets.size()));
  Matrix<float> scores(graph.cells(), std::ssize(sets), 0);
  if (sets.empty()) {
    return scores;
  }

  const GeneSubset all_members(context, counts, members);
  const SetScorer scorer(context, graph, model);
  for (Index set = 0; set < std::ssize(sets); ++set) {
    const GeneSubset genes(context, all_members.source(), all_members.rows_of(sets[set]));
    const Array<float> by_node = scorer.score(genes.source());
    const double mean = std::accumulate(by_node.begin(), by_node.end(), 0.0) / graph.cells();
    for (Index cell = 0; cell < graph.cells(); ++cell) {
      scores(cell, set) = static_cast<float>(by_node[graph.node_of_cell()[cell]] - mean);
    }
    stage.advance();
  }
  return scores;
}

}  // namespace cellwarp
