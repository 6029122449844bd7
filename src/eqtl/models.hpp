#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "eqtl/pair_model.hpp"

namespace cellwarp::eqtl {

/// Sets up the model that the options ask for, on each panel of each cohort.
class Models {
 public:
  using Visitor = std::function<void(const PairModel&, std::span<const UnitWindow>)>;

  /// Throws InputError if the phenotypes do not suit the model.
  explicit Models(const GenomeScan& scan);

  /// Visits all windows with one model, or each with its own if genes have their own covariate.
  void for_each(Index cohort, const VariantPanel& panel, std::span<const UnitWindow> windows,
                const Visitor& visit) const;

 private:
  const GenomeScan& scan_;
  /// For each cohort, under the negative-binomial model.
  std::vector<std::vector<double>> offsets_;
};

/// Throws InputError unless `options` ask for the linear model.
void require_linear(const EqtlOptions& options, std::string_view mode);

/// Throws InputError if a study has paired covariates, which `user` cannot take.
void require_shared_covariates(const GenomeScan& scan, std::string_view user);

}  // namespace cellwarp::eqtl
