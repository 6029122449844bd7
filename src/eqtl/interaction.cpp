#include <algorithm>
#include <numeric>

#include "core/parallel.hpp"
#include "eqtl/effective_tests.hpp"
#include "eqtl/interaction_model.hpp"
#include "eqtl/models.hpp"
#include "stats/false_discovery.hpp"

namespace cellwarp {
namespace eqtl {
namespace {

/// Keeps the variants that vary and, with one variable, are common enough both in the donors with
/// its lower values and in the rest. Otherwise a few donors would carry the interaction.
void keep_testable(const GenomeScan& scan, const InteractionDesign& design, VariantPanel& panel) {
  const std::span<const double> variable = design.variables.row(0);
  std::vector<Index> order(variable.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](Index donor) { return variable[donor]; });
  const Index lower = std::ssize(order) / 2;
  const Index upper = std::ssize(order) - lower;
  std::vector<double> is_lower(order.size());
  std::for_each_n(order.begin(), lower, [&](Index donor) { is_lower[donor] = 1; });

  const double min_maf = design.count() == 1 ? scan.options().min_interaction_maf : 0;
  std::vector<char> flags(panel.size());
  parallel_ranges(scan.context(), panel.size(), 256, [&](Index begin, Index end, int) {
    for (Index v = begin; v < end; ++v) {
      const double excess = dot(panel.centred(v), is_lower);
      flags[v] = static_cast<char>(panel.squares(v) > 0 &&
                                   reaches_maf((panel.mean(v) + excess / lower) / 2, min_maf) &&
                                   reaches_maf((panel.mean(v) - excess / upper) / 2, min_maf));
    }
  });
  panel.keep(flags);
}

void record_top(const PhenotypePairs& pairs, const VariantPanel& panel, Index tests,
                InteractionResult& result) {
  const Index variables = pairs.effects.cols() / 2;
  double best_t = -1;
  for (Index row = 0; row < pairs.effects.rows(); ++row) {
    for (const Effect& effect : pairs.effects.row(row).last(variables)) {
      if (is_stronger(effect, best_t)) {
        best_t = std::fabs(effect.slope / effect.slope_se);
        result.status = PhenotypeStatus::tested;
        result.lead = panel.variants()[pairs.first_variant + row];
        result.effects.assign(pairs.effects.row(row).begin(), pairs.effects.row(row).end());
        result.interval_multiplier = pairs.interval_multiplier;
        result.effective_tests = tests;
        result.p = {std::min(0.0, effect.p.log + std::log(static_cast<double>(tests * variables)))};
      }
    }
  }
}

void adjust(std::vector<InteractionResult>& results) {
  std::vector<double> p_values;
  for (const InteractionResult& result : results) {
    p_values.push_back(result.p.value());
  }
  const std::vector<double> adjusted = stats::benjamini_hochberg(p_values);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i].fdr = adjusted[i];
  }
}

}  // namespace
}  // namespace eqtl

std::vector<std::vector<InteractionResult>> map_interaction(const Context& context,
                                                            GenotypeSource& genotypes,
                                                            std::span<const EqtlStudy> studies,
                                                            const EqtlOptions& options,
                                                            PairSink& sink) {
  using namespace eqtl;
  require_linear(options, "interaction");
  GenomeScan scan(context, genotypes, studies, options, Grouping::by_phenotype);
  require_shared_covariates(scan, "mode interaction");
  std::vector<InteractionDesign> designs;
  std::vector<std::vector<InteractionResult>> results;
  for (const Cohort& cohort : scan.cohorts()) {
    designs.emplace_back(context, cohort);
    std::vector<InteractionResult>& rows = results.emplace_back();
    for (const TestUnit& unit : cohort.units()) {
      rows.push_back({unit.first_phenotype,
                      unit.phenotypes.empty() ? unit.status : PhenotypeStatus::no_variants});
    }
  }

  scan.scan_windows("interaction", [&](const Batch& batch) {
    for (Index c = 0; c < std::ssize(designs); ++c) {
      VariantPanel panel = scan.panel(batch, c);
      keep_testable(scan, designs[c], panel);
      const std::vector<UnitWindow> windows = scan.windows(batch, c, panel);
      if (windows.empty()) {
        continue;
      }
      const std::vector<Index> tests = effective_tests(context, panel, windows);
      const InteractionModel model(context, scan.cohorts()[c], designs[c], panel);
      sink.set_variants(c, batch.chromosome, panel.variants());
      fit_windows(model, scan.cohorts()[c], windows, [&](const PhenotypeFits& fits) {
        sink.write(fits.pairs);
        for (Index i = 0; i < fits.size(); ++i) {
          InteractionResult& result = results[c][fits.pairs[i].phenotype];
          result.chromosome = batch.chromosome;
          scan.mark_done(c, fits.pairs[i].phenotype);
          record_top(fits.pairs[i], panel, tests[fits.window_numbers[i]], result);
        }
      });
    }
  });

  Index tested = 0;
  for (std::vector<InteractionResult>& rows : results) {
    tested += std::ranges::count(rows, PhenotypeStatus::tested, &InteractionResult::status);
    adjust(rows);
  }
  scan.report_tested(tested);
  return results;
}

}  // namespace cellwarp
