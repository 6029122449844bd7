#pragma once

#include <string>
#include <vector>

#include "cellwarp/de.hpp"
#include "de/normal_equations.hpp"

namespace cellwarp::de {

/// Two rows of the design, between which a fold change is taken.
struct Comparison {
  std::vector<double> from;
  std::vector<double> to;
};

/// The tested columns go from the negative to the positive part of `weights`. Indicators among them
/// start at 0. All else is at its mean.
Comparison compare_at_means(const Design& design, std::span<const double> weights);
/// MAST's comparison: the intercept alone, and that plus `weights`.
Comparison compare_at_zero(const Design& design, std::span<const double> weights);

/// One regression as it comes out of a fit, on the model's own coefficients.
struct Estimates {
  bool converged = false;
  /// Some coefficient was still growing when the likelihood had stopped.
  bool separated = false;
  double log_likelihood = 0;
  std::vector<double> coefficients;
  Matrix<double> covariance;
  Index rank = 0;
  /// Relative to `scale`.
  std::vector<double> variances;
  /// The residual variance of Gaussian data, else 1.
  double scale = 1;
  /// Of a negative binomial.
  double size = not_estimated;
};

/// A design and a hypothesis, ready to be fitted to any gene.
///
/// Its own coefficients are those of the design, except that a column whose mean dwarfs its spread
/// is centred. `contrast` and `comparisons` are in its own terms.
class GeneModel {
 public:
  GeneModel(const Context& context, const Design& design, const Matrix<double>& design_contrast,
            const std::vector<Comparison>& design_comparisons, bool has_prior);
  GeneModel(const GeneModel&) = delete;
  GeneModel& operator=(const GeneModel&) = delete;

  /// Fills what describes one fit, in the design's terms.
  void describe(const Estimates& estimates, PartResult& part) const;

  const CellLayout layout;
  const RandomEffects random;
  Matrix<double> contrast;
  std::vector<Comparison> comparisons;

 private:
  /// What each column is shifted by.
  std::vector<double> shifts_;
  FixedEffects full_;
  FixedEffects reduced_;
  FixedEffects full_with_prior_;
  FixedEffects reduced_with_prior_;

 public:
  const ModelStructure full{layout, random, full_};
  const ModelStructure reduced{layout, random, reduced_};
  /// The same as those unless there is a prior.
  const ModelStructure full_with_prior{layout, random, full_with_prior_};
  const ModelStructure reduced_with_prior{layout, random, reduced_with_prior_};
};

/// The names of `PartResult::spreads`.
std::vector<std::string> spread_names(const Design& design);

}  // namespace cellwarp::de
