#include "studies.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace cellwarp::test {
namespace {

std::vector<double> centred_row(const SampleDesign& design, std::span<const double> values) {
  std::vector<double> row = {1};
  for (Index covariate = 0; covariate < design.values.cols(); ++covariate) {
    row.push_back(values[covariate]);
    for (Index sample = 0; sample < design.values.rows(); ++sample) {
      row.back() -= design.values(sample, covariate) / static_cast<double>(design.values.rows());
    }
  }
  return row;
}

/// For each node; an inner one has the sum of its leaves.
std::vector<double> amounts_at(const PopulationTree& tree, const Parameters& parameters,
                               const std::vector<double>& row) {
  std::vector<double> amounts(tree.size(), 1);
  for (Index node = 1; node < tree.size(); ++node) {
    const double own =
        std::inner_product(row.begin(), row.end(), &parameters.effects(node, 0), 0.0);
    amounts[node] = amounts[tree[node].parent] * std::exp(own);
  }
  tree.sum_upwards(amounts);
  return amounts;
}

}  // namespace

PopulationTree lineage_tree(Index lineages, Index leaves_each) {
  std::vector<Index> parents = {Tree::no_parent};
  std::vector<std::string> names = {""};
  for (Index lineage = 0; lineage < lineages; ++lineage) {
    parents.push_back(0);
    names.push_back(fmt::format("L{}", lineage));
  }
  for (Index leaf = 0; leaf < lineages * leaves_each; ++leaf) {
    parents.push_back(1 + leaf / leaves_each);
    names.push_back(fmt::format("P{}", leaf));
  }
  return PopulationTree(Tree(parents, names));
}

SampleDesign case_control_design(Index samples) {
  SampleDesign design = {.covariates = {"case"}, .values = Matrix<double>(samples, 1)};
  for (Index sample = 0; sample < samples; ++sample) {
    design.samples.push_back(fmt::format("S{:03}", sample));
    design.values(sample, 0) = static_cast<double>(sample % 2);
  }
  return design;
}

SampleDesign follow_up_design(Index patients, Index controls) {
  const Index samples = 2 * patients - 1 + controls;
  SampleDesign design = {.covariates = {"disease", "follow_up"},
                         .values = Matrix<double>(samples, 2)};
  for (Index sample = 0; sample < samples; ++sample) {
    const Index donor = sample % (patients + controls);
    design.samples.push_back(fmt::format("S{:03}", sample));
    design.donors.push_back(fmt::format("D{}", donor));
    design.values(sample, 0) = donor < patients ? 1 : 0;
    design.values(sample, 1) = sample > donor ? 1 : 0;
  }
  return design;
}

Parameters quiet_parameters(const PopulationTree& tree, const SampleDesign& design,
                            std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal;
  Parameters parameters = {
      .effects = Matrix<double>(tree.size(), 1 + design.values.cols(), 0),
      .tau = std::vector<double>(tree.levels() - (design.donors.empty() ? 1 : 0), 0.2)};
  for (Index node = 1; node < tree.size(); ++node) {
    parameters.effects(node, 0) = 0.7 * normal(engine);
  }
  for (Index leaf = 0; leaf < tree.leaves(); ++leaf) {
    parameters.log_phi.push_back(2.3 + 0.4 * normal(engine));
  }
  return parameters;
}

AbundanceStudy draw_study(const PopulationTree& tree, const SampleDesign& design,
                          const Parameters& parameters, double cells, std::uint64_t seed) {
  std::mt19937_64 engine(seed ^ 0x5555);
  std::normal_distribution<double> normal;
  AbundanceStudy study = {tree, design, Matrix<double>(design.values.rows(), tree.leaves(), 0)};
  std::map<std::string, std::vector<double>> donor_factors;
  for (Index sample = 0; sample < study.counts.rows(); ++sample) {
    std::vector<double>& factors =
        donor_factors[design.donors.empty() ? design.samples[sample] : design.donors[sample]];
    for (Index node = std::ssize(factors); node < tree.size(); ++node) {
      const Index level = tree[node].level;
      const bool varies = level > 0 && level <= std::ssize(parameters.tau);
      const double own = varies ? std::exp(parameters.tau[level - 1] * normal(engine)) : 1;
      factors.push_back(node == 0 ? 1 : factors[tree[node].parent] * own);
    }

    const std::vector<double> row = centred_row(design, design.values.row(sample));
    const std::vector<double> amounts = amounts_at(tree, parameters, row);
    std::vector<double> abundances;
    for (Index leaf = 0; leaf < tree.leaves(); ++leaf) {
      const double phi = std::exp(parameters.log_phi[leaf]);
      const double mean = amounts[tree.leaf_node(leaf)] * factors[tree.leaf_node(leaf)];
      abundances.push_back(std::gamma_distribution<double>(phi, mean / phi)(engine));
    }
    auto left = static_cast<Index>(cells);
    for (Index leaf = 0; leaf < tree.leaves() && left > 0; ++leaf) {
      const double rest = std::reduce(abundances.begin() + leaf, abundances.end());
      const double share = std::min(1.0, abundances[leaf] / rest);
      const Index count = std::binomial_distribution<Index>(left, share)(engine);
      study.counts(sample, leaf) = static_cast<double>(count);
      left -= count;
    }

    if (!parameters.total_effects.empty()) {
      // Under its flat prior, the normalisation given the number of cells is a gamma variate.
      const double normalisation = std::gamma_distribution<double>(cells, 1 / cells)(engine) /
                                   std::reduce(abundances.begin(), abundances.end());
      const double log_level =
          std::inner_product(row.begin(), row.end(), parameters.total_effects.begin(), 0.0);
      study.totals.push_back(std::exp(log_level + parameters.sigma_total * normal(engine)) /
                             normalisation);
    }
  }
  return study;
}

std::map<std::string, double> true_values(const PopulationTree& tree, const SampleDesign& design,
                                          const Parameters& parameters) {
  std::map<std::string, double> values;
  const auto set = [&](QuantityKind kind, const std::string& covariate, Index node, double value) {
    values[PosteriorRow{kind, covariate, tree[node].level, tree[node].name}.label()] = value;
  };
  std::vector<double> at_means(parameters.effects.cols(), 0);
  at_means[0] = 1;
  const std::vector<double> amounts = amounts_at(tree, parameters, at_means);
  for (Index node = 1; node < tree.size(); ++node) {
    set(QuantityKind::log_share, "", node, std::log(amounts[node] / amounts[0]));
  }
  for (Index leaf = 0; leaf < tree.leaves(); ++leaf) {
    set(QuantityKind::log_phi, "", tree.leaf_node(leaf), parameters.log_phi[leaf]);
  }

  for (Index column = 1; column < parameters.effects.cols(); ++column) {
    std::vector<double> row = at_means;
    row[column] = centred_row(design, std::vector<double>(row.size(), 0))[column];
    const std::vector<double> before = amounts_at(tree, parameters, row);
    row[column] += 1;
    const std::vector<double> after = amounts_at(tree, parameters, row);
    const auto change = [&](Index node) { return std::log(after[node] / before[node]); };
    const std::string& name = design.covariates[column - 1];
    for (Index node = 0; node < tree.size(); ++node) {
      if (!parameters.total_effects.empty()) {
        set(QuantityKind::lfc_absolute, name, node,
            change(node) + parameters.total_effects[column]);
      }
      if (node > 0) {
        set(QuantityKind::lfc_total, name, node, change(node) - change(0));
        set(QuantityKind::lfc_parent, name, node, change(node) - change(tree[node].parent));
        set(QuantityKind::own_effect, name, node, parameters.effects(node, column));
      }
    }
  }
  return values;
}

AbundanceOptions quick_options(AbundancePrior prior, std::uint64_t seed) {
  return {.prior = prior,
          .min_ess = 100,
          .max_rhat = 1.1,
          .chains = 8,
          .seed = seed,
          .predictive_checks = false};
}

const PosteriorRow& row_labelled(const AbundanceResult& result, const std::string& label) {
  const auto row = std::ranges::find(result.posterior, label, &PosteriorRow::label);
  if (row == result.posterior.end()) {
    throw std::out_of_range("no row is labelled " + label);
  }
  return *row;
}

}  // namespace cellwarp::test
