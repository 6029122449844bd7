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

// P = 0.9 diag(1/D) S Y + 0.1 Y is never stored whole. One pass over a set's genes gives P'P and so
// the loadings w; since smoothing is linear, a second gives P w as the smoothed Y w.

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
    const GeneTotals totals(backend_, count);
    const TilePlan plan = tiles_.plan(count);
    find_scatter(genes, plan, totals, scatter);
    const std::vector<double> loadings = stats::leading_eigenvector(scatter);
    return combine(genes, plan, totals, Array<float>(loadings.begin(), loadings.end()));
  }

 private:
  /// Fills the lower triangle of P'P, for centred columns.
  void find_scatter(const CountSource& genes, const TilePlan& plan, const GeneTotals& totals,
                    Matrix<double>& scatter) const {
    const Index count = scatter.rows();
    const DeviceOutput<double> output(backend_, scatter.view());
    const TileBuffer buffer = tiles_.allocate(std::min(plan.held_genes, count));
    const TileBuffer passing = tiles_.allocate(count > plan.held_genes ? plan.chunk_genes : 0);
    for (Index first_held = 0; first_held < count; first_held += plan.held_genes) {
      const auto held = buffer.genes(0, std::min(plan.held_genes, count - first_held));
      const auto visit = [&](Index first, DeviceTiles<const float> residuals) {
        const Index size = residuals.cols();
        const bool is_held = first < first_held + held.cols();
        const auto smoothed =
            is_held ? held.col_range(first - first_held, size) : passing.genes(0, size);
        tiles_.smooth(residuals, smoothed, smoothing_);
        tiles_.primitives().column_sums(smoothed, {}, totals.smoothed_sums(first, size));
        tiles_.multiply_lower(smoothed, first, held, first_held, output.matrix());
      };
      tiles_.for_each_chunk(genes, first_held, count, plan, totals.device_fits(), visit);
    }
    totals.fetch();
    output.fetch();
    for (Index a = 0; a < count; ++a) {
      for (Index b = 0; b <= a; ++b) {
        scatter(a, b) -= totals.smoothed_sum(a) * totals.smoothed_sum(b) / cells_;
      }
    }
  }

  Array<float> combine(const CountSource& genes, const TilePlan& plan, const GeneTotals& totals,
                       const Array<float>& loadings) const {
    const DeviceInput<float> weights(
        backend_, MatrixView<const float>{loadings.data(), std::ssize(loadings), 1});
    DeviceBuffer<float> combined(backend_, cells_, 1);
    combined.zero();
    const auto visit = [&](Index first, DeviceTiles<const float> residuals) {
      for (Index tile = 0; tile < residuals.count(); ++tile) {
        const Index size = residuals.cols_in(tile);
        backend_.primitives<DensePrimitives>().multiply(
            residuals.tile(tile).col_range(0, size),
            weights.matrix().row_range(first + tile * residuals.width(), size), combined.matrix(),
            {.keep = 1});
      }
    };
    tiles_.for_each_chunk(genes, 0, std::ssize(loadings), plan, totals.device_fits(), visit);

    const DeviceBuffer<float> smoothed(backend_, cells_, 1);
    tiles_.smooth(combined.matrix(), smoothed.matrix(), smoothing_);
    return to_host(backend_, smoothed.span());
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

  const GeneSubset all_members(context, counts, members, GeneSubset::Storage::copy);
  const SetScorer scorer(context, graph, model);
  for (Index set = 0; set < std::ssize(sets); ++set) {
    const GeneSubset genes(context, all_members.source(), all_members.rows_of(sets[set]),
                           GeneSubset::Storage::copy);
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
