#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "abundance/chain_group.hpp"
#include "abundance/summary.hpp"
#include "backend/cpu/simd_targets.hpp"
#include "studies.hpp"

namespace cellwarp::test {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const Context& cpu() {
  static const Context context({.device = "cpu", .threads = 1});
  return context;
}

AbundanceStudy quiet_study(const PopulationTree& tree, const SampleDesign& design,
                           double cells = 2000) {
  return draw_study(tree, design, quiet_parameters(tree, design, 1), cells, 1);
}

/// Lane 0 sits at a random point, and lanes 1 and 2 a little to either side of it.
void expect_gradient_of_density(const AbundanceStudy& study, AbundancePrior prior) {
  const abundance::Model model(study, {.prior = prior});
  const abundance::Quantities quantities(model, {});
  const abundance::Approximation approximation = abundance::pilot_approximation(model);
  const auto group = abundance::make_chain_group(model, approximation, quantities);
  const MatrixView<float> positions = group->positions();
  Random random(7);
  for (Index i = 0; i < positions.rows; ++i) {
    std::ranges::fill(positions.row(i), static_cast<float>(0.3 + 0.5 * random.normal()));
  }
  constexpr float step = 1.0F / 64;
  for (Index i = 0; i < positions.rows; ++i) {
    positions(i, 1) += step;
    positions(i, 2) -= step;
    group->refresh();
    const double slope = (group->log_density(1) - group->log_density(2)) / (2 * step);
    // Simpson's rule gives the mean gradient over the step.
    const std::span<const float> at = group->gradients().row(i);
    const double gradient = (4 * at[0] + at[1] + at[2]) / 6;
    EXPECT_NEAR(gradient, slope, 5e-3 + 1e-3 * std::abs(slope)) << "coordinate " << i;
    std::ranges::fill(positions.row(i), positions(i, 0));
  }
}

TEST(AbundanceModel, HasTheGradientOfItsDensityOnEveryInstructionSet) {
  const PopulationTree deep(parse_newick("(((a,b)ab,c)abc,(d,e)de,f);"));
  AbundanceStudy repeated = quiet_study(deep, follow_up_design(5, 4), 300);
  for (Index sample = 0; sample < repeated.counts.rows(); ++sample) {
    repeated.totals.push_back(sample % 5 == 2 ? PosteriorRow::none : 3 + std::sin(sample));
  }
  SampleDesign independent = follow_up_design(5, 4);
  independent.donors.clear();
  const std::vector<std::string> names = {"a", "b", "c"};

  for (const std::string& target : cpu::simd_targets()) {
    SCOPED_TRACE(target);
    const cpu::ScopedSimdTarget scope(target);
    for (const AbundancePrior prior : {AbundancePrior::normal, AbundancePrior::horseshoe}) {
      expect_gradient_of_density(repeated, prior);
      expect_gradient_of_density(quiet_study(deep, independent, 300), prior);
      expect_gradient_of_density(quiet_study(PopulationTree::flat(names), independent), prior);
    }
  }
}

TEST(AbundanceFit, GivesTheSameBitsOnAnyThreads) {
  const AbundanceStudy study = quiet_study(lineage_tree(2, 3), follow_up_design(5, 4));
  const AbundanceOptions options = {.min_ess = 100, .max_rhat = 1.1, .keep_draws = true};
  const AbundanceResult one = fit_abundance(cpu(), study, options);
  const AbundanceResult three =
      fit_abundance(Context({.device = "cpu", .threads = 3}), study, options);
  EXPECT_EQ(one.draws, three.draws);
  ASSERT_EQ(one.checks.size(), three.checks.size());
  for (std::size_t i = 0; i < one.checks.size(); ++i) {
    EXPECT_EQ(one.checks[i].same_donors.mean, three.checks[i].same_donors.mean);
    EXPECT_EQ(one.checks[i].new_donors.p_greater, three.checks[i].new_donors.p_greater);
  }
}

TEST(AbundanceFit, SamplesUntilTheDiagnosticsAreMet) {
  const AbundanceResult result =
      fit_abundance(cpu(), quiet_study(lineage_tree(2, 2), case_control_design(10)),
                    {.min_ess = 5000, .predictive_checks = false});
  for (const PosteriorRow& row : result.posterior) {
    EXPECT_GE(std::min(row.ess_bulk, row.ess_tail), 5000) << row.label();
    EXPECT_LE(row.rhat, 1.01) << row.label();
  }
}

TEST(AbundanceFit, FailsIfTheDrawsRunOut) {
  const AbundanceStudy study = quiet_study(lineage_tree(2, 2), case_control_design(10));
  EXPECT_THAT([&] { fit_abundance(cpu(), study, {.max_draws = 20}); },
              ThrowsMessage<ConvergenceError>(HasSubstr("after 20 draws")));
}

TEST(AbundanceFit, ChangesAgainstParentsAddUpToThatAgainstTheTotal) {
  const PopulationTree tree(parse_newick("(((a,b)ab,c)abc,(d,e)de);"));
  const AbundanceResult result = fit_abundance(cpu(), quiet_study(tree, case_control_design(12)),
                                               quick_options(AbundancePrior::horseshoe, 1));
  for (const auto member : {&PosteriorRow::mean, &PosteriorRow::unpooled}) {
    const auto value = [&](const char* label) { return row_labelled(result, label).*member; };
    EXPECT_NEAR(value("lfc_total[case,3,b]"),
                value("lfc_parent[case,3,b]") + value("lfc_parent[case,2,ab]") +
                    value("lfc_parent[case,1,abc]"),
                1e-6);
    EXPECT_EQ(value("lfc_total[case,3,c]"), value("lfc_total[case,2,c]"));
  }
  EXPECT_THROW(row_labelled(result, "lfc_parent[case,3,c]"), std::out_of_range);
}

TEST(AbundanceFit, TotalsTellOneRiseFromTheFallOfAllOthers) {
  const PopulationTree tree = lineage_tree(2, 3);
  const SampleDesign design = case_control_design(40);
  Parameters parameters = quiet_parameters(tree, design, 2);
  parameters.effects(tree.leaf_node(0), 1) = 1.5;
  parameters.sigma_total = 0.05;
  for (const double common : {0.0, -1.5}) {
    parameters.total_effects = {0, common};
    const AbundanceResult result =
        fit_abundance(cpu(), draw_study(tree, design, parameters, 3000, 2),
                      quick_options(AbundancePrior::horseshoe, 1));
    for (const auto member : {&PosteriorRow::mean, &PosteriorRow::unpooled}) {
      EXPECT_NEAR(row_labelled(result, "lfc_absolute[case,2,P0]").*member, common + 1.5, 0.35);
      EXPECT_NEAR(row_labelled(result, "lfc_absolute[case,1,L1]").*member, common, 0.3);
    }
  }
}

TEST(AbundanceFit, AContrastMovesSeveralCovariates) {
  AbundanceOptions options = quick_options(AbundancePrior::horseshoe, 1);
  options.contrasts = {{"late", {0, 0}, {1, 1}}};
  const AbundanceResult result =
      fit_abundance(cpu(), quiet_study(lineage_tree(2, 2), follow_up_design(6, 4)), options);
  EXPECT_NEAR(row_labelled(result, "own_effect[late,2,P1]").mean,
              row_labelled(result, "own_effect[disease,2,P1]").mean +
                  row_labelled(result, "own_effect[follow_up,2,P1]").mean,
              1e-6);
}

TEST(AbundanceFit, ANumericCovariateIsReportedPerStandardDeviation) {
  AbundanceStudy study = quiet_study(lineage_tree(2, 2), case_control_design(10));
  const AbundanceOptions options = {.contrasts = {{"step", {20}, {60}}},
                                    .predictive_checks = false};
  for (double& age : study.design.values.values()) {
    age = 20 + 40 * age;
  }
  const AbundanceResult result = fit_abundance(cpu(), study, options);
  const double sd = 20 * std::sqrt(10.0 / 9);
  EXPECT_NEAR(row_labelled(result, "own_effect[case,1,L0]").sd,
              row_labelled(result, "own_effect[step,1,L0]").sd * sd / 40, 1e-6);
}

TEST(AbundanceFit, CopesWithPopulationsAbsentFromAGroupOrFromAllSamples) {
  AbundanceStudy study = quiet_study(lineage_tree(2, 4), case_control_design(12), 20'000);
  for (Index sample = 0; sample < 12; ++sample) {
    study.counts(sample, 0) = 0;
    study.counts(sample, 5) *= study.design.values(sample, 0);
  }
  const AbundanceResult result = fit_abundance(cpu(), study);
  EXPECT_LT(row_labelled(result, "log_share[2,P0]").mean, -12);
  EXPECT_GT(row_labelled(result, "lfc_total[case,2,P5]").quantiles.front(), 5);
  EXPECT_GT(row_labelled(result, "lfc_total[case,2,P5]").unpooled, 5);
}

TEST(AbundanceFit, CopesWithMillionsOfCellsOfWhichOneSampleHasAWholePopulation) {
  AbundanceStudy study = quiet_study(lineage_tree(2, 4), case_control_design(12), 5e6);
  for (Index sample = 1; sample < 12; ++sample) {
    study.counts(sample, 5) = 0;
  }
  const AbundanceResult result = fit_abundance(cpu(), study, {.predictive_checks = false});
  EXPECT_LT(row_labelled(result, "log_phi[2,P5]").mean, -3);
  EXPECT_LT(result.sampler.divergences, result.sampler.chains * result.sampler.draws / 200);
}

TEST(PredictiveChecks, PassOnTheModelsOwnData) {
  const AbundanceResult result =
      fit_abundance(cpu(), quiet_study(lineage_tree(3, 4), follow_up_design(10, 6)));
  ASSERT_EQ(result.checks.size(), 15 * 4);
  Index flagged = 0;
  for (const PredictiveCheck& check : result.checks) {
    flagged += Index{check.same_donors.flagged()} + Index{check.new_donors.flagged()};
  }
  EXPECT_LE(flagged, 2);
  EXPECT_THAT(result.outliers, ::testing::IsEmpty());
}

TEST(PredictiveChecks, FlagACountThatIsFarOff) {
  AbundanceStudy study = quiet_study(lineage_tree(2, 4), case_control_design(60));
  study.counts(7, 2) *= 10;
  const AbundanceResult result = fit_abundance(cpu(), study);
  ASSERT_EQ(result.outliers.size(), 1);
  EXPECT_EQ(result.outliers[0].sample, 7);
  EXPECT_EQ(result.outliers[0].leaf, 2);
  EXPECT_LT(result.outliers[0].expected, study.counts(7, 2) / 2);
  EXPECT_TRUE(std::ranges::any_of(result.checks, [&](const PredictiveCheck& check) {
    return check.node == study.tree.leaf_node(2) && check.statistic == "largest_share" &&
           check.new_donors.flagged();
  }));
}

TEST(QValues, AreRunningMeansThatTiesShare) {
  std::vector<PosteriorRow> rows;
  for (const double p_up : {0.9, 1.0, 0.9, 0.2}) {
    rows.push_back({.kind = QuantityKind::lfc_total, .p_up = p_up, .p_down = (1 - p_up) / 2});
  }
  rows.push_back({.kind = QuantityKind::lfc_parent, .p_up = 0, .p_down = 0.7});
  abundance::add_q_values(rows);
  const std::vector<double> expected = {0.2 / 3, 0, 0.2 / 3, 0.8 / 4, 0.3};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    EXPECT_NEAR(rows[i].q_value, expected[i], 1e-12);
  }
}

TEST(AbundanceFit, NamesWhatIsWrongWithAStudy) {
  const AbundanceStudy good = quiet_study(lineage_tree(2, 2), follow_up_design(4, 3));
  const auto expect_refusal = [&](const auto& spoil, const char* words) {
    AbundanceStudy study = good;
    spoil(study);
    EXPECT_THAT([&] { fit_abundance(cpu(), study); }, ThrowsMessage<InputError>(HasSubstr(words)));
  };
  expect_refusal([](auto& study) { study.counts(2, 1) = 0.25; }, "'S002' has 0.25 cells of 'P1'");
  expect_refusal([](auto& study) { std::ranges::fill(study.counts.row(3), 0); }, "'S003' has no");
  expect_refusal([](auto& study) { study.totals.assign(10, 0); }, "a total of 0");
  expect_refusal([](auto& study) { study.design.donors[1].clear(); }, "'S001' has no donor");
  expect_refusal(
      [](auto& study) {
        for (Index sample = 0; sample < 10; ++sample) {
          study.design.values(sample, 1) = 3 - study.design.values(sample, 0);
        }
      },
      "'follow_up' follows from 'disease'");
}

}  // namespace
}  // namespace cellwarp::test
