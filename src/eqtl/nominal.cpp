#include <algorithm>
#include <functional>

#include "cellwarp/eqtl.hpp"
#include "eqtl/models.hpp"

namespace cellwarp {

void map_nominal(const Context& context, GenotypeSource& genotypes,
                 std::span<const EqtlStudy> studies, const EqtlOptions& options, PairSink& sink) {
  using namespace eqtl;
  GenomeScan scan(context, genotypes, studies, options, Grouping::by_phenotype);
  const Models models(scan);
  Index tested = 0;
  const auto write = [&](Index cohort, const PhenotypeFits& fits) {
    sink.write(fits.pairs);
    const auto is_defined = [](const Effect& effect) { return !std::isnan(effect.slope); };
    for (const PhenotypePairs& pairs : fits.pairs) {
      scan.mark_done(cohort, pairs.phenotype);
      tested += std::ranges::any_of(pairs.effects.values(), is_defined) ? 1 : 0;
    }
  };
  scan.scan_windows("nominal", [&](const Batch& batch) {
    scan.for_each_cohort(batch, [&](Index cohort, const VariantPanel& panel,
                                    std::span<const UnitWindow> windows) {
      sink.set_variants(cohort, batch.chromosome, panel.variants());
      models.for_each(
          cohort, panel, windows, [&](const PairModel& model, std::span<const UnitWindow> some) {
            fit_windows(model, scan.cohorts()[cohort], some, std::bind_front(write, cohort));
          });
    });
  });
  scan.report_tested(tested);
}

}  // namespace cellwarp
