#pragma once

#include "de/gene_fits.hpp"

namespace cellwarp::de {

/// The hurdle model's part for the detected cells, by maximum likelihood.
TestedFit fit_gaussian_part(const GeneModel& model, const DetectedSums& sums, WorkingModel& working,
                            bool tests);

/// MAST's prior for the residual variances of a model without random terms.
struct VariancePrior {
  double variance = not_estimated;
  double df = not_estimated;
};

/// The maximum of the marginal likelihood of each gene's sum of squares, which has `dfs` degrees of
/// freedom. Genes with none are left out.
VariancePrior fit_variance_prior(std::span<const double> squares, std::span<const double> dfs);

}  // namespace cellwarp::de
