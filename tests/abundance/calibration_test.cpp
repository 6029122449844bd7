// Many small fits. bench/abundance_calibration.py runs the same checks more widely.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "core/parallel.hpp"
#include "studies.hpp"

namespace cellwarp::test {
namespace {

/// Parameters drawn from the priors of docs/abundance.md.
class PriorDraw {
 public:
  PriorDraw(const PopulationTree& tree, const SampleDesign& design, AbundancePrior prior,
            bool with_totals, std::uint64_t seed)
      : engine_(seed), horseshoe_(prior == AbundancePrior::horseshoe), names_(design.covariates) {
    names_.insert(names_.begin(), "baseline");
    parameters.effects = Matrix<double>(tree.size(), std::ssize(names_), 0);
    for (Index level = 1; level <= tree.levels(); ++level) {
      draw_level(tree, level);
      if (level < tree.levels() || !design.donors.empty()) {
        parameters.tau.push_back(shared[fmt::format("tau[{}]", level)] = 0.5 * std::abs(normal()));
      }
    }
    shared["kappa"] = 2 + 1.5 * normal();
    shared["sigma_kappa"] = std::abs(normal());
    for (Index leaf = 0; leaf < tree.leaves(); ++leaf) {
      parameters.log_phi.push_back(shared["kappa"] + shared["sigma_kappa"] * normal());
    }
    if (with_totals) {
      parameters.sigma_total = shared["sigma_total"] = 0.5 * std::abs(normal());
      parameters.total_effects.resize(names_.size());
      std::ranges::generate(parameters.total_effects, [&] { return normal(); });
    }
  }

  Parameters parameters;
  /// By label.
  std::map<std::string, double> shared;

 private:
  double normal() { return std::normal_distribution<double>()(engine_); }

  /// LKJ(2) is the correlation of a Wishart matrix with 3 more degrees of freedom than columns.
  /// These rows have length 1, and their products are the correlations.
  std::vector<std::vector<double>> correlation_root() {
    std::vector<std::vector<double>> rows(names_.size(), std::vector<double>(names_.size() + 3));
    for (std::vector<double>& row : rows) {
      std::ranges::generate(row, [&] { return normal(); });
      const double length = std::sqrt(dot(row, row));
      std::ranges::transform(row, row.begin(), [=](double x) { return x / length; });
    }
    return rows;
  }

  static double dot(const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  double level_scale(bool of_baseline) {
    if (!horseshoe_) {
      return (of_baseline ? 2 : 1) * std::abs(normal());
    }
    return of_baseline ? std::exp(0.5 * normal())
                       : AbundanceOptions().effect_scale * std::exp(0.35 * normal());
  }

  void draw_level(const PopulationTree& tree, Index level) {
    const std::vector<std::vector<double>> root = correlation_root();
    std::vector<double> sigmas;
    for (std::size_t column = 0; column < names_.size(); ++column) {
      sigmas.push_back(level_scale(column == 0));
      shared[fmt::format("sigma[{},{}]", names_[column], level)] = sigmas.back();
      for (std::size_t earlier = 0; earlier < column; ++earlier) {
        shared[fmt::format("cor[{}:{},{}]", names_[earlier], names_[column], level)] =
            dot(root[earlier], root[column]);
      }
    }
    std::vector<double> noise(root[0].size());
    for (Index node = tree.level_start(level); node < tree.level_start(level + 1); ++node) {
      std::ranges::generate(noise, [&] { return normal(); });
      for (Index column = 0; column < std::ssize(names_); ++column) {
        double scale = sigmas[column];
        if (horseshoe_) {
          scale *= std::abs(normal() / normal());
          scale /= std::hypot(1, scale / (column == 0 ? 10 : 5));
        }
        parameters.effects(node, column) = scale * dot(root[column], noise);
      }
    }
  }

  std::mt19937_64 engine_;
  bool horseshoe_;
  std::vector<std::string> names_;
};

/// Runs `one(run, context)` on all threads, with one thread each.
template <class One>
void run_many(Index runs, const One& one) {
  parallel_for(Context({.device = "cpu"}), runs,
               [&](Index run, int) { one(run, Context({.device = "cpu", .threads = 1})); });
}

/// With parameters from the prior, the share of the draws below the truth is uniform. So its mean
/// is 1/2 and its variance 1/12, for each quantity and for the mean over all of them.
void expect_uniform_ranks(const SampleDesign& design, AbundancePrior prior, bool with_totals) {
  constexpr Index runs = 100;
  const PopulationTree tree = lineage_tree(2, 2);
  std::vector<std::map<std::string, double>> ranks(runs);
  run_many(runs, [&](Index run, const Context& context) {
    PriorDraw truth(tree, design, prior, with_totals, run);
    AbundanceStudy study = draw_study(tree, design, truth.parameters, 300, run);
    if (with_totals) {
      study.totals[1] = PosteriorRow::none;
    }
    AbundanceOptions options = quick_options(prior, run);
    options.keep_draws = true;
    const AbundanceResult result = fit_abundance(context, study, options);
    truth.shared.merge(true_values(tree, design, truth.parameters));
    for (Index i = 0; i < result.draws.rows(); ++i) {
      const std::string label = result.posterior[i].label();
      const double value = truth.shared.at(label);
      ranks[run][label] =
          std::ranges::count_if(result.draws.row(i), [=](float x) { return x < value; }) /
          static_cast<double>(result.draws.cols());
    }
  });

  double mean_variance = 0;
  for (const auto& [label, first_rank] : ranks[0]) {
    double mean = 0;
    double variance = 0;
    for (const auto& of_run : ranks) {
      mean += of_run.at(label) / runs;
      variance += std::pow(of_run.at(label) - 0.5, 2) / runs;
    }
    EXPECT_NEAR(mean, 0.5, 4 * std::sqrt(1.0 / 12 / runs)) << label;
    EXPECT_NEAR(variance, 1.0 / 12, 4 * std::sqrt(1.0 / 180 / runs)) << label;
    mean_variance += variance / static_cast<double>(ranks[0].size());
  }
  EXPECT_NEAR(12 * mean_variance, 1, 0.08);
}

TEST(SimulationBasedCalibration, NormalPriorOnIndependentSamples) {
  expect_uniform_ranks(case_control_design(8), AbundancePrior::normal, false);
}

TEST(SimulationBasedCalibration, HorseshoeOnUnequalRepeatsWithAMissingTotal) {
  expect_uniform_ranks(follow_up_design(4, 3), AbundancePrior::horseshoe, true);
}

struct Recovery {
  double coverage = 0;
  double share_of_size = 0;
  double false_call_rate = 0;
};

/// Plants `effect` on one node, and follows that node's change against its parent.
Recovery recover(AbundancePrior prior, Index node, double effect, Index runs) {
  const PopulationTree tree = lineage_tree(3, 4);
  const SampleDesign design = case_control_design(16);
  std::vector<Recovery> outcomes(runs);
  run_many(runs, [&](Index run, const Context& context) {
    Parameters parameters = quiet_parameters(tree, design, run);
    parameters.effects(node, 1) = effect;
    const std::map<std::string, double> truth = true_values(tree, design, parameters);
    const AbundanceResult result = fit_abundance(
        context, draw_study(tree, design, parameters, 2000, run), quick_options(prior, run));
    double calls = 0;
    double false_calls = 0;
    for (const PosteriorRow& row : result.posterior) {
      if (row.kind != QuantityKind::lfc_parent) {
        continue;
      }
      const double value = truth.at(row.label());
      if (row.q_value <= 0.05) {
        calls += 1;
        false_calls += (row.p_up > row.p_down ? value : -value) > 0.1 ? 0 : 1;
      }
      if (row.node == tree[node].name && effect != 0) {
        outcomes[run].coverage = row.quantiles.front() < value && value < row.quantiles.back();
        outcomes[run].share_of_size = row.mean / value;
      }
    }
    outcomes[run].false_call_rate = false_calls / std::max(calls, 1.0);
  });
  Recovery mean;
  for (const Recovery& outcome : outcomes) {
    mean.coverage += outcome.coverage / static_cast<double>(runs);
    mean.share_of_size += outcome.share_of_size / static_cast<double>(runs);
    mean.false_call_rate += outcome.false_call_rate / static_cast<double>(runs);
  }
  return mean;
}

/// Two standard errors under 90%, in 50 runs.
constexpr double least_coverage = 0.815;

TEST(DefaultPrior, KeepsTheSizeOfALoneChange) {
  const Recovery lone = recover(AbundanceOptions().prior, 6, -1, 50);
  EXPECT_GT(lone.coverage, least_coverage);
  EXPECT_GT(lone.share_of_size, 0.85);
  EXPECT_GT(lone.share_of_size, recover(AbundancePrior::normal, 6, -1, 20).share_of_size + 0.05);
}

TEST(DefaultPrior, CoversACladeWideChange) {
  const Recovery clade = recover(AbundanceOptions().prior, 2, 0.8, 50);
  EXPECT_GT(clade.coverage, least_coverage);
  EXPECT_LT(clade.false_call_rate, 0.05);
}

TEST(DefaultPrior, SeldomCallsOnNullData) {
  EXPECT_LE(recover(AbundanceOptions().prior, 1, 0, 60).false_call_rate, 0.05 + 1e-9);
}

}  // namespace
}  // namespace cellwarp::test
