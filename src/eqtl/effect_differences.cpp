#include "eqtl/effect_differences.hpp"

#include <algorithm>
#include <tuple>

#include "core/parallel.hpp"
#include "eqtl/cis.hpp"
#include "stats/cholesky.hpp"
#include "stats/false_discovery.hpp"
#include "stats/tails.hpp"

namespace cellwarp::eqtl {
namespace {

constexpr double max_residual_correlation = 0.99;

/// The p-value that a gene had to reach, by the step-up rule.
double egene_cutoff(const StudyResult& study, double fdr) {
  const auto egenes = static_cast<double>(std::ranges::count_if(study.genes, &CisGene::is_egene));
  const auto tested = static_cast<double>(std::ranges::count_if(study.genes, &CisGene::is_tested));
  return std::fmax(fdr * egenes / tested, largest_significant(study).value());
}

/// About the |t| at which the gene's p-value would be `cutoff`. The second shape of the beta
/// approximation is the effective number of variants.
double least_t(const CisGene& gene, double cutoff, const stats::StudentT& test) {
  if (std::isnan(gene.true_df)) {
    return test.critical_value(cutoff / static_cast<double>(gene.variant_count));
  }
  return test.critical_value(cutoff / std::max(gene.beta_shape2, 1.0)) *
         std::sqrt(test.df() / gene.true_df);
}

}  // namespace

/// One pair in one cohort. The vectors run over all stored samples, with 0 for absent donors.
struct EffectComparison::Fit {
  Index cohort;
  Effect effect;
  double residual_sd = 0;
  /// The slope is their product with the phenotype.
  std::vector<double> weights;
  std::vector<double> residuals;
};

EffectComparison::EffectComparison(const GenomeScan& scan) : scan_(scan) {
  const Index count = std::ssize(scan.cohorts());
  if (count < 2) {
    return;
  }
  for (Index c = 0; c < count; ++c) {
    const Cohort& cohort = scan.cohorts()[c];
    samples_ = std::max(samples_, std::ranges::max(scan.columns(c)) + 1);
    tests_.emplace_back(static_cast<double>(cohort.size() - cohort.basis().rank() - 1));
    auto& by_id = phenotype_by_id_.emplace_back();
    for (const TestUnit& unit : cohort.units()) {
      for (const Index phenotype : unit.phenotypes) {
        by_id.emplace(cohort.phenotype(phenotype).id, phenotype);
      }
    }
  }
  shared_df_ = Matrix<double>(count, count);
  parallel_for(scan.context(), count, [&](Index a, int) {
    for (Index b = 0; b < a; ++b) {
      shared_df_(a, b) = shared_df(a, b);
    }
  });
}

std::vector<double> EffectComparison::spread(Index cohort, std::span<const double> values) const {
  std::vector<double> all(samples_);
  for (std::size_t i = 0; i < values.size(); ++i) {
    all[scan_.columns(cohort)[i]] = values[i];
  }
  return all;
}

/// The trace of the product of the two residual projections, over the shared donors, less 1 for
/// the variant.
double EffectComparison::shared_df(Index a, Index b) const {
  const auto members = [&](Index c) {
    return spread(c, std::vector<double>(scan_.cohorts()[c].size(), 1));
  };
  const auto shared_rows = [&](Index c, const std::vector<double>& in_other) {
    std::vector<std::vector<double>> rows;
    const MatrixView<const double> basis = scan_.cohorts()[c].basis().rows();
    for (Index j = 0; j < basis.rows; ++j) {
      std::vector<double>& row = rows.emplace_back(spread(c, basis.row(j)));
      std::ranges::transform(row, in_other, row.begin(), std::multiplies());
    }
    return rows;
  };
  const auto rows_a = shared_rows(a, members(b));
  const auto rows_b = shared_rows(b, members(a));
  double trace = dot(members(a), members(b));
  for (const std::vector<double>& row : rows_b) {
    trace -= dot(row, row);
  }
  for (const std::vector<double>& row : rows_a) {
    trace -= dot(row, row);
    for (const std::vector<double>& other : rows_b) {
      trace += std::pow(dot(row, other), 2);
    }
  }
  return trace - 1;
}

EffectComparison::Fit EffectComparison::fit(Index c, const std::string& id,
                                            const StoredVariant& variant) const {
  const auto found = phenotype_by_id_[c].find(id);
  if (found == phenotype_by_id_[c].end()) {
    return {c};
  }
  const Cohort& cohort = scan_.cohorts()[c];
  const EqtlStudy& study = cohort.study();
  const Matrix<double>& table =
      study.comparable_values.empty() ? study.phenotypes.values : study.comparable_values;
  std::vector<double> y = cohort.select(table.row(found->second));
  std::vector<double> x = VariantPanel(scan_.context(), {&variant, 1}, scan_.columns(c)).centred(0);
  const double y_squares = cohort.basis().project_out(y);
  const double x_squares = cohort.basis().project_out(x);
  const Effect effect = linear_effect(dot(x, y), x_squares, y_squares, tests_[c]);
  for (std::size_t i = 0; i < x.size(); ++i) {
    y[i] -= effect.slope * x[i];
    x[i] /= x_squares;
  }
  return {c, effect, effect.slope_se * std::sqrt(x_squares), spread(c, x), spread(c, y)};
}

EffectComparison::Candidate EffectComparison::compare(const LeadPair& lead,
                                                      const StoredVariant& variant) const {
  Candidate candidate = {{lead.cohort, lead.unit}};
  const std::string& id = scan_.cohorts()[lead.cohort].phenotype(lead.phenotype).id;
  std::vector<Fit> fits;
  double df = INFINITY;
  for (Index c = 0; c < std::ssize(tests_); ++c) {
    Fit next = fit(c, id, variant);
    candidate.difference.effects.push_back(next.effect);
    if (next.effect.slope_se > 0) {
      fits.push_back(std::move(next));
      df = std::min(df, tests_[c].df());
    }
  }
  const Index count = std::ssize(fits);
  candidate.difference.studies_compared = count;

  Matrix<double> slope_covariance(count, count);
  for (Index a = 0; a < count; ++a) {
    slope_covariance(a, a) = std::pow(fits[a].effect.slope_se, 2);
    for (Index b = 0; b < a; ++b) {
      const double shared = shared_df_(fits[a].cohort, fits[b].cohort);
      const double limit = max_residual_correlation * fits[a].residual_sd * fits[b].residual_sd;
      const double covariance = shared < 2 ? 0 : dot(fits[a].residuals, fits[b].residuals) / shared;
      slope_covariance(a, b) =
          std::clamp(covariance, -limit, limit) * dot(fits[a].weights, fits[b].weights);
    }
  }
  const stats::Cholesky factor(slope_covariance);
  if (count < 2 || factor.rank() < count) {
    return candidate;
  }

  const Matrix<double> precision = factor.inverse();
  double total_weight = 0;
  double weighted_slopes = 0;
  double weighted_squares = 0;
  for (Index a = 0; a < count; ++a) {
    for (Index b = 0; b < count; ++b) {
      total_weight += precision(a, b);
      weighted_slopes += precision(a, b) * fits[b].effect.slope;
      weighted_squares += precision(a, b) * fits[a].effect.slope * fits[b].effect.slope;
    }
  }
  const double pooled = weighted_slopes / total_weight;
  const double wald = std::max(weighted_squares - pooled * weighted_slopes, 1e-300);
  // Hotelling's form of the F test, because the covariance is estimated.
  const auto contrasts = static_cast<double>(count - 1);
  const stats::BetaDistribution null(std::max(df - contrasts + 1, 1.0) / 2, contrasts / 2);
  candidate.difference.p_nominal = {
      null.log_tails(-std::log1p(wald / df), -std::log1p(df / wald)).lower};

  const double own_se = candidate.difference.effects[lead.cohort].slope_se;
  candidate.expected_t = pooled / own_se;
  candidate.t_sd = std::sqrt(std::max(1e-12, 1 - 1 / (total_weight * own_se * own_se)));
  return candidate;
}

void EffectComparison::add(const Batch& batch, std::span<const LeadPair> leads) {
  if (tests_.empty()) {
    return;
  }
  const std::size_t first = candidates_.size();
  candidates_.resize(first + leads.size());
  parallel_for(scan_.context(), std::ssize(leads), [&](Index i, int) {
    const auto variant =
        std::ranges::lower_bound(batch.variants, leads[i].ordinal, {}, &StoredVariant::ordinal);
    candidates_[first + i] = compare(leads[i], *variant);
  });
}

// A lead is listed because its own t passed a threshold, which inflates its slope against the
// others. Dividing by the chance of that, given the pooled slope, bounds the conditional p-value.
std::vector<EffectDifference> EffectComparison::finish(std::span<const StudyResult> studies) {
  std::vector<double> cutoffs;
  for (const StudyResult& study : studies) {
    cutoffs.push_back(egene_cutoff(study, scan_.options().fdr));
  }
  std::vector<EffectDifference> rows;
  for (Candidate& candidate : candidates_) {
    EffectDifference& row = candidate.difference;
    const CisGene& gene = studies[row.study].genes[row.gene];
    if (!gene.is_egene) {
      continue;
    }
    const Effect& own = row.effects[row.study];
    const double t = std::fmin(least_t(gene, cutoffs[row.study], tests_[row.study]),
                               std::fabs(own.slope / own.slope_se));
    const double chance =
        std::exp(stats::log_normal_tail((t - candidate.expected_t) / candidate.t_sd)) +
        std::exp(stats::log_normal_tail((t + candidate.expected_t) / candidate.t_sd));
    const double adjusted = row.p_nominal.log - std::log(chance);
    row.p = {adjusted > 0 ? 0 : adjusted};
    rows.push_back(std::move(row));
  }
  std::ranges::sort(rows, {},
                    [](const EffectDifference& row) { return std::tie(row.study, row.gene); });

  std::vector<double> p_values;
  for (const EffectDifference& row : rows) {
    p_values.push_back(row.p.value());
  }
  const std::vector<double> adjusted = stats::benjamini_hochberg(p_values);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i].fdr = adjusted[i];
  }
  return rows;
}

}  // namespace cellwarp::eqtl
