#pragma once

#include "de/gene_fits.hpp"

namespace cellwarp::de {

/// A gene's rows of `GeneBatch::detected_sums`.
class DetectedSums {
 public:
  DetectedSums(MatrixView<const double> sums, Index dimensions);

  double cells(Index unit) const { return sums_(unit, 0); }
  /// The sum of a local column over the unit's detected cells.
  double column(Index unit, Index j) const { return sums_(unit, j); }

  double cells() const { return cells_; }
  double mean() const { return sum_ / cells_; }
  /// Of the detected values, about their mean.
  double centred_squares() const { return std::max(0.0, squares_ - sum_ * mean()); }
  double squares() const { return squares_; }

  /// Minus half the residual sum of squares.
  Quadratic quadratic() const;

 private:
  MatrixView<const double> sums_;
  Index dimensions_;
  double cells_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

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
