#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <string>

#include "backend/buffer.hpp"
#include "backend/residuals.hpp"
#include "backend/row_range.hpp"
#include "cellwarp/hotspot.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "hotspot/gene_batches.hpp"
#include "hotspot/permutation_null.hpp"
#include "hotspot/residualizer.hpp"
#include "stats/false_discovery.hpp"
#include "stats/tails.hpp"

namespace cellwarp {
namespace hotspot {
namespace {

constexpr Index rows_per_task = 2048;
constexpr Index genes_per_task = 64;
/// With less of the residuals' energy left after projection, float32 sums cannot be trusted.
constexpr double min_unexplained_share = 1e-4;

/// Each edge once, from its lower node to the row of its higher one.
SparseMatrix upper_edges(const Context& context, const CellGraph& graph, const Strata& strata) {
  const SparseView all = graph.weights();
  SparseMatrix edges{.cols = all.cols};
  edges.offsets.resize(all.rows + 1);
  parallel_ranges(context, all.rows, rows_per_task, [&](Index begin, Index end, int) {
    for (auto node = static_cast<std::int32_t>(begin); node < end; ++node) {
      edges.offsets[node + 1] = std::ranges::count_if(
          all.row_indices(node), [node](std::int32_t other) { return other > node; });
    }
  });
  std::partial_sum(edges.offsets.begin(), edges.offsets.end(), edges.offsets.begin());
  edges.indices.resize(edges.entries());
  edges.values.resize(edges.entries());

  parallel_ranges(context, all.rows, rows_per_task, [&](Index begin, Index end, int) {
    for (Index node = begin; node < end; ++node) {
      // Every edge is written, and overwritten unless it is kept: there is no branch to miss.
      const Index stop = edges.offsets[node + 1];
      for (Index from = all.offsets[node], to = edges.offsets[node]; to < stop; ++from) {
        edges.indices[to] = strata.row_of_node[all.indices[from]];
        edges.values[to] = all.values[from];
        to += all.indices[from] > node ? 1 : 0;
      }
    }
  });
  return edges;
}

template <class T, class Values>
Array<T> pick(const Values& values, std::span<const std::int32_t> positions) {
  Array<T> picked(positions.size());
  std::ranges::transform(positions, picked.begin(),
                         [&](std::int32_t position) { return static_cast<T>(values[position]); });
  return picked;
}

GeneTest make_test(double log_tail) {
  return {.pval = std::exp(log_tail), .log10_pval = log_tail / std::numbers::ln10};
}

/// The graph, the null model and the projection on the device, and the test of a gene's sums.
class GeneTester {
 public:
  GeneTester(const Context& context, const CellGraph& graph, const CellModel& model,
             const Nuisance& nuisance)
      : backend_(context.backend()),
        strata_(graph, nuisance),
        projection_(context, graph, nuisance, strata_),
        edges_(upper_edges(context, graph, strata_)),
        null_(context, graph, edges_, strata_, projection_),
        residualizer_(backend_, model,
                      pick<std::int32_t>(strata_.row_of_node, graph.node_of_cell())),
        device_edges_(backend_, edges_),
        edge_owners_(backend_, strata_.row_of_node),
        degrees_(to_device(backend_, pick<float>(graph.degrees(), strata_.node_of_row))),
        runs_(backend_, strata_.runs),
        stratum_runs_(backend_, strata_.stratum_runs),
        group_runs_(backend_, strata_.group_runs),
        basis_(backend_, projection_.basis()),
        smoothed_basis_(backend_, projection_.smoothed_basis()) {}

  Index sums_per_gene() const { return SumRows::count(strata_.count()); }

  void sum(const DeviceSparse& genes, Index workspace_bytes, DeviceSpan<GeneFit> fits,
           DeviceMatrix<double> sums) const {
    const AutocorrelationDesign design{
        device_edges_.view(), edge_owners_.span(), degrees_.span(), runs_.span(),
        stratum_runs_.span(), group_runs_.span(),  basis_.matrix(), smoothed_basis_.matrix()};
    auto& primitives = backend_.primitives<ResidualPrimitives>();
    primitives.fit(genes, residualizer_.fit_design(), fits);
    primitives.autocorrelation_sums(genes, fits, residualizer_.rows(), design, workspace_bytes,
                                    sums);
  }

  /// `sums` is the gene's column.
  GeneAutocorrelation test(const GeneFit& fit, MatrixView<const double> sums) const {
    check_fit(fit);
    GeneAutocorrelation gene{.detected = fit.detected};
    if (fit.outcome != FitOutcome::fitted) {
      gene.status = fit.outcome == FitOutcome::exact ? GeneStatus::explained : GeneStatus::constant;
      return gene;
    }
    const double degree_squares = sums(SumRows::degree_squares, 0);
    gene.c = 2 * sums(SumRows::edges, 0) / degree_squares;
    gene.z = sums(SumRows::edges, 0) / std::sqrt(null_.weight_squares());
    gene.hotspot = make_test(stats::log_normal_tail(gene.z));

    std::vector<PowerSums> powers(strata_.count());
    double unexplained = 0;
    for (Index i = 0; i < strata_.count(); ++i) {
      powers[i] = {sums(SumRows::moment(i, 2), 0), sums(SumRows::moment(i, 3), 0),
                   sums(SumRows::moment(i, 4), 0)};
      unexplained += powers[i].squares;
    }
    if (residualizer_.rows().model == NullModel::bernoulli && fit.detected == edges_.rows()) {
      gene.status = GeneStatus::always_detected;
    } else if (unexplained <= min_unexplained_share * degree_squares / null_.mean_degree()) {
      gene.status = GeneStatus::explained;
    } else {
      gene.calibrated = make_test(null_.log_tail(sums(SumRows::projected_edges, 0), powers));
    }
    return gene;
  }

 private:
  Backend& backend_;
  Strata strata_;
  Projection projection_;
  SparseMatrix edges_;
  PermutationNull null_;
  Residualizer residualizer_;

  DeviceSparseInput device_edges_;
  DeviceInput<std::int32_t> edge_owners_;
  DeviceBuffer<float> degrees_;
  DeviceInput<RowRun> runs_;
  DeviceInput<Index> stratum_runs_;
  DeviceInput<Index> group_runs_;
  DeviceInput<float> basis_;
  DeviceInput<float> smoothed_basis_;
};

struct MemoryPlan {
  BatchSizes batches;
  Index workspace_bytes;
  /// The genes whose sums wait on the device. Usually that is all, so one download ends the stage.
  Index window_genes;
};

MemoryPlan plan_memory(const Context& context, CountShape shape, Index sums_per_gene) {
  const Backend& backend = context.backend();
  const Index host_bytes = context.memory_available();
  const Index device_bytes = backend.available_bytes(host_bytes);

  // A block of counts takes 8 bytes an entry, and may exist three times: as read, as joined and as
  // copied into a batch. Larger blocks than this gain nothing.
  const Index block_entries = std::clamp(std::min(host_bytes, device_bytes) / 80, shape.cells,
                                         std::max(shape.cells, Index{1} << 25));
  const Index workspace_bytes = device_bytes / 2;
  const Index width = backend.primitives<TilePrimitives>().tile_width();
  const Index affordable_tiles = workspace_bytes / (shape.cells * width * Index{sizeof(float)});
  // Where the host's threads do the work, a batch gives each of them a tile.
  const Index tiles = std::clamp<Index>(affordable_tiles, 1, context.threads());
  const Index batch_genes = backend.shares_host_memory() ? tiles * width : tile_alignment;
  const Index window_bytes = std::min(host_bytes, device_bytes) / 16;
  const Index window_genes =
      std::max(width, window_bytes / (sums_per_gene * Index{sizeof(double)}));
  return {{batch_genes, block_entries, block_entries},
          workspace_bytes,
          std::min(window_genes, shape.features)};
}

void test_genes(const Context& context, const CountSource& genes, const GeneTester& tester,
                Stage& stage, std::span<GeneAutocorrelation> results) {
  const MemoryPlan plan = plan_memory(context, genes.shape(), tester.sums_per_gene());
  std::vector<GeneFit> fits(plan.window_genes);
  Matrix<double> sums(tester.sums_per_gene(), plan.window_genes);
  const DeviceOutput<GeneFit> device_fits(context.backend(), fits);
  const DeviceOutput<double> device_sums(context.backend(), sums.view());

  const auto finish_window = [&](Index first, Index count) {
    device_fits.fetch();
    device_sums.fetch();
    parallel_ranges(context, count, genes_per_task, [&](Index begin, Index end, int) {
      for (Index i = begin; i < end; ++i) {
        results[first + i] = tester.test(fits[i], sums.view().col_range(i, 1));
      }
    });
  };

  const auto sum_batch = [&](Index batch_first, const DeviceSparse& batch) {
    const Index end = batch_first + batch.rows;
    for (Index first = batch_first; first < end;) {
      const Index slot = first % plan.window_genes;
      const Index count = std::min(end - first, plan.window_genes - slot);
      tester.sum(row_range(batch, first - batch_first, count), plan.workspace_bytes,
                 device_fits.span().subspan(slot, count),
                 device_sums.matrix().col_range(slot, count));
      first += count;
      if (slot + count == plan.window_genes || first == std::ssize(results)) {
        finish_window(first - slot - count, slot + count);
      }
      stage.advance(count);
    }
  };
  scan_on_device(context, genes, 0, std::ssize(results), plan.batches, sum_batch);
}

void adjust(std::span<GeneAutocorrelation> genes, GeneTest GeneAutocorrelation::* test) {
  std::vector<double> pvals;
  for (const GeneAutocorrelation& gene : genes) {
    pvals.push_back((gene.*test).pval);
  }
  const std::vector<double> adjusted = stats::benjamini_hochberg(pvals);
  for (std::size_t i = 0; i < genes.size(); ++i) {
    (genes[i].*test).fdr = adjusted[i];
  }
}

void count_untested(const Context& context, std::span<const GeneAutocorrelation> genes) {
  for (const GeneAutocorrelation& gene : genes) {
    if (gene.status != GeneStatus::ok) {
      context.count_dropped("genes_" + std::string(to_string(gene.status)), 1);
    }
  }
}

}  // namespace
}  // namespace hotspot

std::vector<GeneAutocorrelation> autocorrelation(const Context& context, const CountSource& counts,
                                                 const CellGraph& graph, const CellModel& model,
                                                 const AutocorrelationOptions& options) {
  std::vector<GeneAutocorrelation> results(counts.shape().features);
  Stage stage(context, "autocorrelation", std::ssize(results));
  hotspot::check_inputs(counts, graph, model);
  const hotspot::GeneTester tester(context, graph, model,
                                   hotspot::read_nuisance(graph.cells(), model, options));
  hotspot::test_genes(context, *orient(context, counts, Axis::features), tester, stage, results);
  hotspot::adjust(results, &GeneAutocorrelation::hotspot);
  hotspot::adjust(results, &GeneAutocorrelation::calibrated);
  hotspot::count_untested(context, results);
  return results;
}

}  // namespace cellwarp
