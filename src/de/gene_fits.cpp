#include "de/gene_fits.hpp"

#include <algorithm>

#include "de/distributions.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {

void SummedFits::fit(GeneBatch& batch, const SparseView& genes, Index first) {
  DetectedTable table = empty_table(batch.context(), genes.rows);
  table.add_genes(genes);
  fit_sums(batch, table.genes(), first);
}

void TestedFit::describe(const GeneModel& model, PartResult& part) const {
  if (!full.converged) {
    return;
  }
  model.describe(full, part);
  if (reduced.converged) {
    part.df = std::max<Index>(0, full.rank - reduced.rank);
    part.lrt = part.df == 0 ? 0 : std::max(0.0, 2 * (full.log_likelihood - reduced.log_likelihood));
  }
  part.log_p = test.log_p;
  part.denominator_df = test.denominator_df;
}

double TestedFit::interval_width(const GeneModel& model) const {
  constexpr double normal_multiplier = 1.959964;
  if (std::isnan(test.log_p) || full.separated) {
    return normal_multiplier;
  }
  // The test weighs the samples in its own way, so its variance may widen the interval of the
  // fitted estimate, but not narrow it.
  const std::span<const double> weights = model.contrast.row(0);
  const double inflation = test.variance / bilinear(weights, full.covariance, weights);
  return interval_multiplier(test.denominator_df) * std::sqrt(std::max(1.0, inflation));
}

std::vector<TestedFit> fit_and_test(const GeneModel& model, GeneBatch& batch,
                                    std::span<std::optional<LaplaceFit>> fits, int channels,
                                    bool tests) {
  std::vector<TestedFit> results(fits.size());
  batch.converge(fits, channels);
  batch.for_each_gene([&](Index gene, WorkingModel& working) {
    if (fits[gene] && fits[gene]->estimates().converged) {
      results[gene].full = fits[gene]->estimates();
      fits[gene]->restart(model.reduced_with_prior, working);
    } else {
      fits[gene].reset();
    }
  });
  batch.converge(fits, channels);
  batch.for_each_gene([&](Index gene, WorkingModel& working) {
    if (fits[gene]) {
      results[gene].reduced = fits[gene]->estimates();
      if (tests && results[gene].reduced.converged) {
        results[gene].test = fits[gene]->test(model.full, model.contrast, working);
      }
      fits[gene].reset();
    }
  });
  return results;
}

}  // namespace cellwarp::de
