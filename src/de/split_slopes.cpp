#include "de/split_slopes.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "de/column_diagnosis.hpp"
#include "formula/factors.hpp"

namespace cellwarp::de {
namespace {

Index find_tested_column(const Matrix<double>& tested) {
  const auto is_used = [](double weight) { return weight != 0; };
  if (std::ranges::count_if(tested.values(), is_used) != 1) {
    fail_input("--split needs a test of one coefficient, not a contrast or several columns");
  }
  return std::ranges::find_if(tested.values(), is_used) - tested.values().begin();
}

/// Each individual's mean of the column over its samples, which count alike whatever their sizes.
std::vector<double> individual_means(const Design& design, Index column,
                                     const SamplingLevels& levels) {
  const Factor& samples = levels.samples.factor;
  Factor owners{levels.individuals->factor.levels,
                std::vector<std::int32_t>(samples.levels.size())};
  for (std::size_t row = 0; row < samples.codes.size(); ++row) {
    owners.codes[samples.codes[row]] = levels.individuals->factor.codes[row];
  }
  const Matrix<double> means = group_means(group_means(design.values, samples), owners);
  std::vector<double> result(means.rows());
  for (Index individual = 0; individual < means.rows(); ++individual) {
    result[individual] = means(individual, column);
  }
  return result;
}

}  // namespace

SplitModel::SplitModel(const Design& whole, const Matrix<double>& tested,
                       const SamplingLevels& levels)
    : design(whole) {
  const Index within = find_tested_column(tested);
  const Index between = whole.values.cols();
  if (!levels.individuals) {
    fail_input(
        "--split needs several samples of an individual; name the columns with --individual "
        "and --sample");
  }
  const Grouping& individuals = *levels.individuals;
  const std::vector<double> means = individual_means(whole, within, levels);
  design.names.push_back(whole.names[within] + "_between");
  design.values = Matrix<double>(whole.values.rows(), between + 1);
  for (Index row = 0; row < whole.values.rows(); ++row) {
    std::ranges::copy(whole.values.row(row), design.values.row(row).begin());
    design.values(row, between) = means[individuals.factor.codes[row]];
    design.values(row, within) -= design.values(row, between);
  }
  const bool varies_within = !is_constant_within(whole.values, within, individuals.factor);
  if (!varies_within || !std::isfinite(variance_inflation(design.values, 0).back())) {
    fail_input(
        "{} has no variation of its own {} the levels of {}, so --split has nothing to compare",
        in_quotes(whole.names[within]), varies_within ? "between" : "within",
        in_quotes(individuals.name));
  }

  const auto is_their_intercept = [&](const RandomTerm& term) {
    return term.has_intercept() && std::ssize(term.factor.levels) == individuals.levels() &&
           formula::refines(term.factor, individuals.factor);
  };
  if (std::ranges::none_of(design.random, is_their_intercept)) {
    design.random.push_back({individuals.name,
                             individuals.name,
                             individuals.factor,
                             {"Intercept"},
                             Matrix<double>(whole.values.rows(), 1, 1)});
  }

  contrast = Matrix<double>(1, between + 1, 0);
  for (const Index column : {within, between}) {
    std::vector<double> weights(between + 1);
    weights[column] = 1;
    comparisons.push_back(compare_at_means(design, weights));
    contrast(0, column) = column == within ? 1 : -1;
  }
}

std::vector<SplitResult> finish_split(GeneFits& fits, bool is_calibrated) {
  constexpr double reversal_fdr = 0.05;
  DeFit fit;
  fits.finish(fit);
  std::vector<SplitResult> results;
  for (Index gene = 0; gene < std::ssize(fit.genes); ++gene) {
    results.push_back({fits.fold_change(gene, 0), fits.fold_change(gene, 1),
                       is_calibrated ? fit.genes[gene].log_p : not_estimated});
  }
  add_false_discovery_rates(results);
  for (SplitResult& result : results) {
    result.reversal =
        result.fdr <= reversal_fdr && result.log2fc_within * result.log2fc_between < 0;
  }
  return results;
}

}  // namespace cellwarp::de
