#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "eqtl/adjusted_variants.hpp"
#include "eqtl/genome_scan.hpp"
#include "stats/student_t.hpp"

namespace cellwarp::eqtl {

/// Phenotypes with overlapping windows, which are fitted together.
struct PhenotypeFits {
  Index size() const { return std::ssize(pairs); }
  VariantRange window(Index i) const {
    return {pairs[i].first_variant, pairs[i].first_variant + pairs[i].effects.rows()};
  }

  /// A model fills the effects, which start undefined.
  std::vector<PhenotypePairs> pairs;
  /// Each phenotype's place among the windows that were asked for.
  std::vector<Index> window_numbers;
  std::vector<PhenotypeStatus> statuses;
  std::vector<double> dispersions;
  /// Covers all their windows.
  VariantRange span;
};

/// A regression of phenotypes on each variant of a panel.
class PairModel {
 public:
  virtual ~PairModel() = default;
  virtual Index terms() const { return 1; }
  /// A 95% confidence interval is this many standard errors either side.
  virtual double interval_multiplier() const = 0;
  virtual void fit(PhenotypeFits& fits) const = 0;
};

/// Fits every phenotype of `windows`, in order and a few at a time.
void fit_windows(const PairModel& model, const Cohort& cohort, std::span<const UnitWindow> windows,
                 const std::function<void(const PhenotypeFits&)>& visit);

/// Calls `body(phenotype, variants)` on all threads, on pieces that cover each fit's window.
void for_each_piece(const Context& context, const PhenotypeFits& fits,
                    const std::function<void(Index, VariantRange)>& body);

/// Whether an association beats the best so far. Copies of a variant differ by rounding, and the
/// first of them is to win.
inline bool is_stronger(const Effect& effect, double best_t) {
  return std::fabs(effect.slope / effect.slope_se) > best_t * (1 + 1e-10);
}

/// Least squares from a variant's and a phenotype's squared lengths and their product.
inline Effect linear_effect(double product, double variant_squares, double phenotype_squares,
                            const stats::StudentT& test) {
  if (variant_squares == 0 || phenotype_squares == 0) {
    return {};
  }
  const double slope = product / variant_squares;
  const double residual_squares = std::max(0.0, phenotype_squares - slope * product);
  const double se = std::sqrt(residual_squares / (test.df() * variant_squares));
  return {slope, se, {test.log_p(slope / se)}};
}

class LinearModel final : public PairModel {
 public:
  LinearModel(const Context& context, const Cohort& cohort, AdjustedVariants variants)
      : context_(context), cohort_(cohort), variants_(std::move(variants)), test_(variants_.df()) {}

  const AdjustedVariants& variants() const { return variants_; }
  const stats::StudentT& test() const { return test_; }
  double interval_multiplier() const override { return test_.interval_multiplier(); }
  void fit(PhenotypeFits& fits) const override;

 private:
  const Context& context_;
  const Cohort& cohort_;
  AdjustedVariants variants_;
  stats::StudentT test_;
};

}  // namespace cellwarp::eqtl
