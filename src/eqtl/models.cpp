#include "eqtl/models.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "eqtl/count_model.hpp"

namespace cellwarp::eqtl {

Models::Models(const GenomeScan& scan) : scan_(scan) {
  if (scan.options().model == EqtlModel::negative_binomial) {
    require_shared_covariates(scan, "the negative-binomial model");
    std::ranges::transform(scan.cohorts(), std::back_inserter(offsets_), count_offsets);
  }
}

void Models::for_each(Index number, const VariantPanel& panel, std::span<const UnitWindow> windows,
                      const Visitor& visit) const {
  const Context& context = scan_.context();
  const Cohort& cohort = scan_.cohorts()[number];
  if (!offsets_.empty()) {
    visit(CountModel(context, cohort, panel, offsets_[number]), windows);
    return;
  }
  AdjustedVariants variants(context, panel, {0, panel.size()}, cohort.basis());
  if (cohort.study().paired_covariates.names.empty()) {
    visit(LinearModel(context, cohort, std::move(variants)), windows);
    return;
  }
  for (const UnitWindow& window : windows) {
    const auto own = cohort.paired_covariates(cohort.units()[window.unit]);
    visit(LinearModel(context, cohort, variants.conditioned(window.variants, own)), {&window, 1});
  }
}

void require_linear(const EqtlOptions& options, std::string_view mode) {
  if (options.model != EqtlModel::linear) {
    fail_input("mode {} needs the linear model; the negative-binomial one serves nominal and cis",
               mode);
  }
}

void require_shared_covariates(const GenomeScan& scan, std::string_view user) {
  for (const Cohort& cohort : scan.cohorts()) {
    if (!cohort.study().paired_covariates.names.empty()) {
      fail_input("{} takes no paired covariate. Leave it out", user);
    }
  }
}

}  // namespace cellwarp::eqtl
