#include "eqtl/adjusted_variants.hpp"

#include <algorithm>

namespace cellwarp::eqtl {

AdjustedVariants::AdjustedVariants(const Context& context, const VariantPanel& panel,
                                   VariantRange range, Basis basis)
    : context_(&context), panel_(&panel), range_(range), basis_(std::move(basis)) {
  for (Index variant = range.begin; variant < range.end; ++variant) {
    squares_.push_back(panel.squares(variant));
  }
  // The first row is the intercept, which centring has removed.
  remove_rows(1);
}

AdjustedVariants::AdjustedVariants(const AdjustedVariants& whole, VariantRange part)
    : context_(whole.context_),
      panel_(whole.panel_),
      range_(part),
      basis_(whole.basis_),
      squares_(whole.squares_.begin() + (part.begin - whole.range_.begin),
               whole.squares_.begin() + (part.end - whole.range_.begin)) {}

void AdjustedVariants::remove_rows(Index first_row) {
  constexpr Index variants_per_call = 8192;
  const MatrixView<const double> rows =
      basis_.rows().row_range(first_row, basis_.rank() - first_row);
  for (Index begin = range_.begin; begin < range_.end && rows.rows > 0;
       begin += variants_per_call) {
    const VariantRange part = {begin, std::min(range_.end, begin + variants_per_call)};
    const Matrix<double> loadings = genotype_products(*context_, *panel_, part, rows);
    double* squares = &squares_[begin - range_.begin];
    for (Index j = 0; j < loadings.rows(); ++j) {
      for (Index v = 0; v < part.size(); ++v) {
        squares[v] -= loadings(j, v) * loadings(j, v);
      }
    }
    for (Index v = 0; v < part.size(); ++v) {
      squares[v] = squares[v] > undefined_share * panel_->squares(begin + v) ? squares[v] : 0;
    }
  }
}

std::vector<double> AdjustedVariants::residual(Index variant) const {
  std::vector<double> values = panel_->centred(variant);
  basis_.project_out(values);
  return values;
}

std::vector<float> AdjustedVariants::scales() const {
  std::vector<float> values(squares_.size());
  std::ranges::transform(squares_, values.begin(), [](double squares) {
    return squares > 0 ? static_cast<float>(1 / std::sqrt(squares)) : 0.0F;
  });
  return values;
}

AdjustedVariants AdjustedVariants::conditioned(
    VariantRange part, const std::vector<std::vector<double>>& covariates) const {
  AdjustedVariants result(*this, part);
  for (const std::vector<double>& covariate : covariates) {
    result.basis_.extend(covariate);
  }
  result.remove_rows(basis_.rank());
  return result;
}

}  // namespace cellwarp::eqtl
