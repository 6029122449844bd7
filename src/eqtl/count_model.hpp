#pragma once

#include <optional>
#include <span>
#include <vector>

#include "eqtl/pair_model.hpp"

namespace cellwarp::eqtl {

/// A negative-binomial regression of one gene's counts on the covariates alone.
struct CountNull {
  double dispersion;
  /// Rows over the donors: the score residuals, then W^(1/2) times an orthonormal basis of the
  /// weighted covariates.
  Matrix<double> vectors;
  /// The working weights W, as one row.
  Matrix<double> weights;
};

/// Alternates Fisher scoring with Newton steps on the Cox-Reid adjusted likelihood of the
/// dispersion. Nothing if that does not converge.
std::optional<CountNull> fit_count_null(std::span<const double> counts,
                                        std::span<const double> offsets, const Basis& covariates);

/// The natural log of each donor's library size. Throws InputError unless the phenotypes are
/// counts.
std::vector<double> count_offsets(const Cohort& cohort);

/// The score test of each variant against a gene's `CountNull`.
class CountModel final : public PairModel {
 public:
  CountModel(const Context& context, const Cohort& cohort, const VariantPanel& panel,
             std::span<const double> offsets)
      : context_(context), cohort_(cohort), panel_(panel), offsets_(offsets) {}

  double interval_multiplier() const override { return 1.959963984540054; }
  void fit(PhenotypeFits& fits) const override;

 private:
  /// Leaves undefined the variants that keep no more than `least_share` of their information.
  template <class Real>
  void score(const CountNull& null, VariantRange range, double least_share, Effect* effects) const;
  void score_window(const CountNull& null, PhenotypePairs& pairs) const;

  const Context& context_;
  const Cohort& cohort_;
  const VariantPanel& panel_;
  std::span<const double> offsets_;
};

}  // namespace cellwarp::eqtl
