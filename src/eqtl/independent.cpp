#include <algorithm>
#include <map>

#include "eqtl/cis.hpp"
#include "eqtl/models.hpp"

namespace cellwarp {
namespace eqtl {
namespace {

/// Forward and backward stepwise regression in one eGene's window.
class SignalSearch {
 public:
  SignalSearch(const GenomeScan& scan, PermutationTest& permutations, Index cohort,
               const AdjustedVariants& variants, const UnitWindow& window, const CisGene& gene,
               PValue cutoff)
      : scan_(scan),
        permutations_(permutations),
        cohort_(cohort),
        variants_(variants),
        window_(window),
        gene_(gene),
        cutoff_(cutoff) {}

  void append_signals(std::vector<IndependentSignal>& signals) {
    const std::vector<Index> chosen = forward();
    if (chosen.size() == 1) {
      signals.push_back({gene_, 1});
      return;
    }
    std::vector<Index> reported;
    for (int j = 0; j < std::ssize(chosen); ++j) {
      std::vector<Index> others = chosen;
      others.erase(others.begin() + j);
      const Lead& lead = lead_given(others);
      if (is_significant(lead) && std::ranges::count(reported, lead.variant) == 0) {
        reported.push_back(lead.variant);
        signals.push_back({lead.result, j + 1});
      }
    }
  }

 private:
  bool is_significant(const Lead& lead) const {
    return lead.variant >= 0 && lead.result.p.log <= cutoff_.log;
  }

  std::vector<Index> forward() {
    const LinearModel model(scan_.context(), cohort(), variants_.conditioned(window_.variants, {}));
    std::vector<Index> chosen = {find_leads(scan_, with(model), {&window_, 1})[0].variant};
    const double most = std::min<double>(scan_.options().max_signals, variants_.df());
    while (static_cast<double>(chosen.size()) < most && is_significant(lead_given(chosen))) {
      chosen.push_back(lead_given(chosen).variant);
    }
    return chosen;
  }

  const Cohort& cohort() const { return scan_.cohorts()[cohort_]; }

  FittedPanel with(const LinearModel& model) const {
    return {cohort_, model, variants_.panel(), gene_.chromosome};
  }

  /// Remembered, because the last backward step repeats a forward one.
  const Lead& lead_given(const std::vector<Index>& conditions) {
    const auto [place, is_new] = leads_.try_emplace(conditions);
    if (is_new) {
      std::vector<std::vector<double>> covariates;
      for (const Index variant : conditions) {
        covariates.push_back(variants_.panel().centred(variant));
      }
      const LinearModel model(scan_.context(), cohort(),
                              variants_.conditioned(window_.variants, covariates));
      place->second = test_units(scan_, permutations_, with(model), {&window_, 1})[0];
    }
    return place->second;
  }

  const GenomeScan& scan_;
  PermutationTest& permutations_;
  Index cohort_;
  const AdjustedVariants& variants_;
  UnitWindow window_;
  const CisGene& gene_;
  PValue cutoff_;
  std::map<std::vector<Index>, Lead> leads_;
};

}  // namespace
}  // namespace eqtl

CisResult map_independent(const Context& context, GenotypeSource& genotypes,
                          std::span<const EqtlStudy> studies, const EqtlOptions& options) {
  using namespace eqtl;
  require_linear(options, "independent");
  GenomeScan scan(context, genotypes, studies, options, Grouping::by_group);
  PermutationTest permutations(scan, options.signal_permutations.value_or(options.permutations));
  CisResult result = run_cis(scan);

  scan_egenes(scan, "independent", result,
              [&](Index cohort, const AdjustedVariants& variants, const UnitWindow& window) {
                StudyResult& study = result.studies[cohort];
                SignalSearch(scan, permutations, cohort, variants, window, study.genes[window.unit],
                             largest_significant(study))
                    .append_signals(study.signals);
              });
  return result;
}

}  // namespace cellwarp
