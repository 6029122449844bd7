#include <numeric>

#include "cellwarp/hotspot.hpp"
#include "core/random_matrix.hpp"
#include "doctor/probes.hpp"

// The residual and tile primitives take designs that only Hotspot's steps build, so the probes go
// through those steps.

namespace cellwarp::doctor {
namespace {

constexpr Index cells = 2203;
constexpr Index genes = 37;

struct Study {
  explicit Study(const Context& context)
      : counts(random_sparse_counts(genes, cells, 0.2, 9, Random(1)), Axis::features),
        graph(context, random_sparse_counts(cells, cells, 0.003, 2, Random(2))),
        depth(cell_sums(context, counts)) {
    for (double& value : depth) {
      value += 10;
    }
  }

  MemoryCounts counts;
  CellGraph graph;
  std::vector<double> depth;
};

std::vector<double> probe_autocorrelation(const Context& context, NullModel model, Index batches) {
  const Study study(context);
  std::vector<std::string> labels;
  for (Index cell = 0; cell < cells; ++cell) {
    labels.push_back(std::to_string(cell % batches));
  }
  const AutocorrelationOptions options{.covariates = {Column("batch", make_factor(labels))}};
  std::vector<double> results;
  for (const auto& gene :
       autocorrelation(context, study.counts, study.graph, {model, study.depth}, options)) {
    results.insert(results.end(), {gene.c, gene.z, gene.calibrated.log10_pval});
  }
  return results;
}

std::vector<double> probe_pairs(const Context& context) {
  const Study study(context);
  std::vector<Index> all(genes);
  std::iota(all.begin(), all.end(), 0);
  const LocalCorrelation pairs =
      local_correlation(context, study.counts, study.graph, {NullModel::normal, study.depth}, all);
  return {pairs.z.values().begin(), pairs.z.values().end()};
}

}  // namespace

void add_hotspot_probes(std::vector<Probe>& probes) {
  probes.push_back({"autocorrelation sums, danb", 1e-5, [](const Context& context) {
                      return probe_autocorrelation(context, NullModel::danb, 1);
                    }});
  probes.push_back({"autocorrelation sums, bernoulli in groups", 1e-5, [](const Context& context) {
                      return probe_autocorrelation(context, NullModel::bernoulli, 3);
                    }});
  probes.push_back({"residual tiles and their products", 1e-5, probe_pairs});
}

}  // namespace cellwarp::doctor
