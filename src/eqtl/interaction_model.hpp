#pragma once

#include <vector>

#include "eqtl/pair_model.hpp"

namespace cellwarp::eqtl {

/// A cohort's interaction variables, and what follows from them alone.
struct InteractionDesign {
  /// Throws InputError for a constant variable, or if no degree of freedom is left.
  InteractionDesign(const Context& context, const Cohort& cohort);

  Index count() const { return variables.rows(); }

  /// Variables x donors, centred, and their means.
  Matrix<double> variables;
  std::vector<double> means;
  /// Of the covariates and the variables.
  Basis basis;
  /// For each variable, the vector whose product with anything is that variable's coefficient in a
  /// regression on `basis`. NaN if the variable is among the covariates, which leaves it undefined.
  Matrix<double> duals;
  stats::StudentT test{1};
};

/// Regresses on genotype g, variables e and products g e. With the variables among the covariates,
/// each variant leaves a small system in g and g e, whose inverse serves every gene.
class InteractionModel final : public PairModel {
 public:
  InteractionModel(const Context& context, const Cohort& cohort, const InteractionDesign& design,
                   const VariantPanel& panel);

  Index terms() const override { return 2 * design_.count() + 1; }
  double interval_multiplier() const override { return design_.test.interval_multiplier(); }
  void fit(PhenotypeFits& fits) const override;

 private:
  /// The unknowns of a variant's system: g, then its product with each variable.
  Index width() const { return design_.count() + 1; }
  void append_multiples(std::span<const double> vector, std::vector<double>& rows) const;
  void prepare(VariantRange range);
  void fit_pair(Index variant, std::span<const double> products, double squares,
                std::span<const double> plain_slopes, std::span<double> slopes,
                std::span<Effect> effects) const;

  const Context& context_;
  const Cohort& cohort_;
  const InteractionDesign& design_;
  const VariantPanel& panel_;
  /// For each variant, its inverse system, or NaN if that is singular.
  Matrix<double> inverses_;
  /// For each variant and variable, the product of the variable's dual with each unknown's column.
  Matrix<double> dual_products_;
  std::vector<double> dual_squares_;
};

}  // namespace cellwarp::eqtl
