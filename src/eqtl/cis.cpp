#include "eqtl/cis.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "eqtl/effect_differences.hpp"
#include "eqtl/models.hpp"
#include "stats/bisection.hpp"
#include "stats/cauchy_combination.hpp"
#include "stats/q_values.hpp"

namespace cellwarp::eqtl {
namespace {

/// The best pair of one phenotype.
struct Best {
  Index row = -1;
  double t = -1;
  Index defined = 0;
  stats::CauchyCombination combination;
};

Best find_best(const PhenotypePairs& pairs, bool with_acat) {
  Best best;
  for (Index row = 0; row < pairs.effects.rows(); ++row) {
    const Effect& effect = pairs.effects(row, 0);
    best.defined += std::isnan(effect.slope) ? 0 : 1;
    if (is_stronger(effect, best.t)) {
      best.row = row;
      best.t = std::fabs(effect.slope / effect.slope_se);
    }
    if (with_acat) {
      best.combination.add(effect.p.value(), effect.p.log);
    }
  }
  return best;
}

double share_of_nulls(const GenomeScan& scan, const Cohort& cohort,
                      std::span<const double> p_values) {
  const std::optional<double> lambda = scan.options().qvalue_lambda;
  const auto tested = std::ranges::count_if(p_values, [](double p) { return !std::isnan(p); });
  if (tested == 0) {
    return 1;
  }
  if (const std::optional<double> share = stats::usable_null_share(p_values, lambda)) {
    return *share;
  }
  scan.context().notice(cohort.about(fmt::format(
      "{} genes do not give an estimate of the share of true nulls, so it is taken as 1", tested)));
  return 1;
}

void call_egenes(const GenomeScan& scan, const Cohort& cohort, StudyResult& study) {
  std::vector<double> p_values;
  for (const CisGene& gene : study.genes) {
    p_values.push_back(gene.p.value());
  }
  const std::vector<double> q_values =
      stats::q_values(p_values, share_of_nulls(scan, cohort, p_values));
  double smallest_other = NAN;
  for (std::size_t i = 0; i < q_values.size(); ++i) {
    study.genes[i].qval = q_values[i];
    study.genes[i].is_egene = q_values[i] <= scan.options().fdr;
    smallest_other =
        study.genes[i].is_egene ? smallest_other : std::fmin(smallest_other, p_values[i]);
  }

  const PValue largest = largest_significant(study);
  const double log_cutoff =
      std::isnan(smallest_other) ? largest.log : std::log((largest.value() + smallest_other) / 2);
  parallel_for(scan.context(), std::ssize(study.genes), [&](Index i, int) {
    CisGene& gene = study.genes[i];
    if (!std::isnan(log_cutoff) && !std::isnan(gene.true_df)) {
      const stats::BetaDistribution null(gene.beta_shape1, gene.beta_shape2);
      gene.nominal_threshold = std::exp(stats::bisect(-745, 0, [&](double log_x) {
        return null.log_tails(log_x, std::log(-std::expm1(log_x))).lower < log_cutoff;
      }));
    }
  });
}

StudyResult untested_study(const Cohort& cohort) {
  StudyResult study = {cohort.size(),
                       static_cast<double>(cohort.size() - cohort.basis().rank() - 1)};
  for (const TestUnit& unit : cohort.units()) {
    study.genes.push_back(
        {.phenotype = unit.first_phenotype,
         .group_size = std::ssize(unit.phenotypes),
         .status = unit.phenotypes.empty() ? unit.status : PhenotypeStatus::no_variants});
  }
  return study;
}

}  // namespace

std::vector<Lead> find_leads(const GenomeScan& scan, const FittedPanel& input,
                             std::span<const UnitWindow> windows) {
  const Context& context = scan.context();
  const Cohort& cohort = scan.cohorts()[input.cohort];
  const bool with_acat = uses_acat(scan.options());
  std::vector<Lead> leads;
  for (const UnitWindow& window : windows) {
    const TestUnit& unit = cohort.units()[window.unit];
    leads.push_back({window, -1, {unit.first_phenotype, std::ssize(unit.phenotypes)}});
  }
  std::vector<Best> overall(windows.size());
  fit_windows(input.model, cohort, windows, [&](const PhenotypeFits& fits) {
    std::vector<Best> bests(fits.size());
    parallel_for(context, fits.size(),
                 [&](Index i, int) { bests[i] = find_best(fits.pairs[i], with_acat); });
    for (Index i = 0; i < fits.size(); ++i) {
      Lead& lead = leads[fits.window_numbers[i]];
      Best& best = overall[fits.window_numbers[i]];
      best.combination.add(bests[i].combination);
      if (with_acat) {
        scan.mark_done(input.cohort, lead.window.unit);
      }
      if (bests[i].t > best.t) {
        best.t = bests[i].t;
        lead.variant = fits.pairs[i].first_variant + bests[i].row;
        lead.result.phenotype = fits.pairs[i].phenotype;
        lead.result.variant_count = bests[i].defined;
        lead.result.effect = fits.pairs[i].effects(bests[i].row, 0);
        lead.result.dispersion = fits.dispersions[i];
      } else if (fits.statuses[i] != PhenotypeStatus::tested) {
        lead.result.status = fits.statuses[i];
      }
    }
  });
  for (std::size_t i = 0; i < leads.size(); ++i) {
    if (CisGene& result = leads[i].result; leads[i].variant >= 0) {
      const double reach = input.model.interval_multiplier() * result.effect.slope_se;
      result.status = PhenotypeStatus::tested;
      result.chromosome = input.chromosome;
      result.lead = input.panel.variants()[leads[i].variant];
      result.ci_low = result.effect.slope - reach;
      result.ci_high = result.effect.slope + reach;
      result.p = with_acat ? PValue{overall[i].combination.log_p()} : PValue{};
    }
  }
  return leads;
}

std::vector<Lead> test_units(const GenomeScan& scan, PermutationTest& permutations,
                             const FittedPanel& input, std::span<const UnitWindow> windows) {
  std::vector<Lead> leads = find_leads(scan, input, windows);
  if (!uses_acat(scan.options())) {
    permutations.test(input.cohort, dynamic_cast<const LinearModel&>(input.model).variants(),
                      leads);
  }
  return leads;
}

PValue largest_significant(const StudyResult& study) {
  PValue largest;
  for (const CisGene& gene : study.genes) {
    largest.log = gene.is_egene ? std::fmax(largest.log, gene.p.log) : largest.log;
  }
  return largest;
}

CisResult run_cis(GenomeScan& scan) {
  PermutationTest permutations(scan, scan.options().permutations);
  const Context& context = scan.context();
  const Models models(scan);
  EffectComparison comparison(scan);
  CisResult result;
  std::ranges::transform(scan.cohorts(), std::back_inserter(result.studies), untested_study);

  Index tested = 0;
  scan.scan_windows("cis", [&](const Batch& batch) {
    std::vector<LeadPair> pairs;
    scan.for_each_cohort(batch, [&](Index cohort, const VariantPanel& panel,
                                    std::span<const UnitWindow> windows) {
      models.for_each(
          cohort, panel, windows, [&](const PairModel& model, std::span<const UnitWindow> some) {
            for (Lead& lead :
                 test_units(scan, permutations, {cohort, model, panel, batch.chromosome}, some)) {
              if (lead.variant >= 0) {
                pairs.push_back(
                    {cohort, lead.window.unit, lead.result.phenotype, panel.ordinal(lead.variant)});
              }
              result.studies[cohort].genes[lead.window.unit] = std::move(lead.result);
            }
          });
    });
    tested += std::ssize(pairs);
    comparison.add(batch, pairs);
  });
  scan.report_tested(tested);

  const Stage stage(context, "cis");
  for (std::size_t cohort = 0; cohort < result.studies.size(); ++cohort) {
    call_egenes(scan, scan.cohorts()[cohort], result.studies[cohort]);
  }
  result.differences = comparison.finish(result.studies);
  return result;
}

void scan_egenes(
    GenomeScan& scan, const std::string& stage, const CisResult& result,
    const std::function<void(Index, const AdjustedVariants&, const UnitWindow&)>& visit) {
  const Models models(scan);
  const auto visit_cohort = [&](Index cohort, const VariantPanel& panel,
                                std::span<const UnitWindow> windows) {
    models.for_each(cohort, panel, windows,
                    [&](const PairModel& model, std::span<const UnitWindow> some) {
                      for (const UnitWindow& window : some) {
                        visit(cohort, dynamic_cast<const LinearModel&>(model).variants(), window);
                        scan.mark_done(cohort, window.unit);
                      }
                    });
  };
  scan.scan_windows(
      stage, [&](const Batch& batch) { scan.for_each_cohort(batch, visit_cohort); },
      [&](Index cohort, Index unit) { return result.studies[cohort].genes[unit].is_egene; });
}

}  // namespace cellwarp::eqtl

namespace cellwarp {

CisResult map_cis(const Context& context, GenotypeSource& genotypes,
                  std::span<const EqtlStudy> studies, const EqtlOptions& options) {
  eqtl::GenomeScan scan(context, genotypes, studies, options, eqtl::Grouping::by_group);
  return eqtl::run_cis(scan);
}

}  // namespace cellwarp
