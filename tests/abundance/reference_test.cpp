// Against Stan's posterior for the same model on real counts.

#include <cmath>

#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

void expect_same_change(const Tsv& ours, const Tsv& stan, Index row) {
  const double sd = stan.number(row, "sd");
  EXPECT_NEAR(ours.number(row, "sd"), sd, 0.15 * sd);
  for (const char* column : {"q2.5", "q97.5"}) {
    EXPECT_NEAR(ours.number(row, column), stan.number(row, column), 0.5 * sd);
  }
  for (const char* column : {"p_up", "p_down"}) {
    EXPECT_NEAR(ours.number(row, column), stan.number(row, column), 0.06);
  }
  const double q_value = stan.number(row, "q_value");
  if (q_value < 0.02 || q_value > 0.1) {
    EXPECT_EQ(ours.number(row, "q_value") <= 0.05, q_value <= 0.05);
  }
}

void expect_stans_posterior(const std::string& study, const std::string& expected,
                            std::vector<std::string> arguments) {
  const TemporaryFolder out;
  const std::string folder = reference_file("abundance/" + study + "/");
  arguments.insert(
      arguments.begin(),
      {"abundance", "--counts", folder + "counts.tsv", "--samples", folder + "samples.tsv",
       "--hierarchy", folder + "hierarchy.tsv", "--prior", "normal", "--out", out.path()});
  ASSERT_TRUE(succeeded(run_cellwarp(arguments)));
  const Tsv ours(out.path("posterior.tsv"));
  const Tsv stan(folder + expected);
  for (const char* column : {"quantity", "covariate", "level", "node"}) {
    ASSERT_EQ(ours.texts(column), stan.texts(column));
  }
  double squares = 0;
  for (Index row = 0; row < stan.rows(); ++row) {
    SCOPED_TRACE(stan.text(row, "quantity") + " " + stan.text(row, "node"));
    const double z = (ours.number(row, "mean") - stan.number(row, "mean")) /
                     std::hypot(ours.number(row, "mcse_mean"), stan.number(row, "mcse_mean"));
    squares += z * z;
    EXPECT_LT(std::abs(z), 5);
    EXPECT_GE(ours.number(row, "ess_bulk"), 1000);
    ASSERT_EQ(std::isnan(ours.number(row, "q_value")), std::isnan(stan.number(row, "q_value")));
    if (!std::isnan(stan.number(row, "q_value"))) {
      expect_same_change(ours, stan, row);
    }
  }
  EXPECT_LT(std::sqrt(squares / static_cast<double>(stan.rows())), 1.4);
}

TEST(AbundanceReference, ThreeLevelsAndTwoCovariates) {
  SKIP_WITHOUT_REFERENCE();
  expect_stans_posterior("pbmc_ageing", "posterior.tsv", {"--formula", "~ old + male"});
}

TEST(AbundanceReference, RepeatedMeasures) {
  SKIP_WITHOUT_REFERENCE();
  expect_stans_posterior("ifn_paired", "posterior.tsv", {"--formula", "~ stim + (1|donor)"});
}

TEST(AbundanceReference, MeasuredTotals) {
  SKIP_WITHOUT_REFERENCE();
  expect_stans_posterior("ifn_paired", "posterior_totals.tsv",
                         {"--formula", "~ stim", "--donor", "donor", "--total", "mock_total"});
}

}  // namespace
}  // namespace cellwarp::test
