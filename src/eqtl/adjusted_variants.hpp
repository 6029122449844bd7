#pragma once

#include <vector>

#include "eqtl/variant_panel.hpp"
#include "stats/basis.hpp"

namespace cellwarp::eqtl {

using stats::Basis;
using stats::converted;

/// A variant that keeps no more than this share of its variance is in the span of the covariates.
inline constexpr double undefined_share = 1e-8;

/// Vectors x variants: each vector times each centred variant of `range`, or times its square.
template <class Real = double>
Matrix<Real> genotype_products(const Context& context, const VariantPanel& panel,
                               VariantRange range,
                               std::type_identity_t<MatrixView<const Real>> vectors,
                               GenotypePower power = GenotypePower::first) {
  Backend& backend = context.backend();
  Matrix<Real> products(vectors.rows, range.size());
  const DeviceInput<Real> input(backend, vectors);
  const DeviceOutput<Real> output(backend, products.view());
  backend.primitives<AssociationPrimitives>().multiply(
      panel.on_device().variant_range(range.begin, range.size()), power, input.matrix(),
      output.matrix());
  output.fetch();
  return products;
}

/// A range of a panel's variants with covariates projected out. Projection is symmetric, so the
/// variants themselves stay whole numbers: only their lengths are needed.
class AdjustedVariants {
 public:
  AdjustedVariants(const Context& context, const VariantPanel& panel, VariantRange range,
                   Basis basis);

  const VariantPanel& panel() const { return *panel_; }
  const Basis& basis() const { return basis_; }
  VariantRange range() const { return range_; }
  /// Of a regression on the covariates and one variant.
  double df() const { return static_cast<double>(basis_.donors() - basis_.rank() - 1); }

  /// The squared length that is left, or 0 for a variant that cannot be tested.
  double squares(Index variant) const { return squares_[variant - range_.begin]; }
  std::vector<double> residual(Index variant) const;
  /// For the variants of `range()`, as `ScaledGenotypes` takes them.
  std::vector<float> scales() const;

  /// A part of the range, with further covariates.
  AdjustedVariants conditioned(VariantRange part,
                               const std::vector<std::vector<double>>& covariates) const;

 private:
  AdjustedVariants(const AdjustedVariants& whole, VariantRange part);
  void remove_rows(Index first_row);

  const Context* context_;
  const VariantPanel* panel_;
  VariantRange range_;
  Basis basis_;
  std::vector<double> squares_;
};

}  // namespace cellwarp::eqtl
