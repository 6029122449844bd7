#include <gtest/gtest.h>

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numbers>

#include "core/random.hpp"
#include "planted_study.hpp"

namespace cellwarp {
namespace {

using test::PlantedStudy;

const Context& context() {
  static const Context shared({.device = "cpu", .threads = 1});
  return shared;
}

double share_of(const std::vector<DeGene>& genes, const std::function<bool(const DeGene&)>& holds) {
  return static_cast<double>(std::ranges::count_if(genes, holds)) /
         static_cast<double>(genes.size());
}

void expect_calibrated(const PlantedStudy& study, const std::string& random,
                       const std::vector<std::string>& predictors) {
  for (const std::string& predictor : predictors) {
    for (const DeModel model : {DeModel::hurdle, DeModel::negative_binomial}) {
      SCOPED_TRACE(predictor + (model == DeModel::hurdle ? ", hurdle" : ", nb"));
      const std::vector<DeGene> genes =
          study
              .fit(context(), {.formula = "~ depth + " + predictor + " + " + random,
                               .test = predictor,
                               .model = model})[0]
              .genes;
      const auto rate = [&](double level) {
        return share_of(genes, [&](const DeGene& gene) { return gene.log_p < std::log(level); });
      };
      EXPECT_GT(rate(1.1), 0.99);
      EXPECT_GT(rate(0.05), 0.03);
      EXPECT_LT(rate(0.05), 0.07);
      EXPECT_LE(rate(0.001), 0.003);
      EXPECT_LT(share_of(genes, [](const DeGene& gene) { return gene.ci_low * gene.ci_high > 0; }),
                0.07);
    }
  }
}

TEST(DeCalibration, HoldsForEightSamplesOfUnequalSize) {
  const PlantedStudy study(
      {.individuals = 8, .samples_each = 1, .genes = 3000, .individual_sd = 0});
  expect_calibrated(study, "(1|sample)", {"group", "marker", "score"});
}

TEST(DeCalibration, HoldsWhereSamplesDoNotDiffer) {
  const PlantedStudy study(
      {.individuals = 8, .samples_each = 1, .genes = 3000, .individual_sd = 0, .sample_sd = 0});
  expect_calibrated(study, "(1|sample)", {"group"});
}

TEST(DeCalibration, HoldsForSamplesNestedInIndividuals) {
  const PlantedStudy study({.individuals = 8, .cells_each = 30, .genes = 2000});
  expect_calibrated(study, "(1|individual/sample)", {"group", "marker"});
}

TEST(DeCalibration, HoldsWhereFourIndividualsDecideHowSlopesAreWeighed) {
  // The marker varies mostly between individuals, whose variance has two degrees of freedom.
  PlantedStudy study({.individuals = 4, .cells_each = 80, .genes = 2000});
  const std::vector<double> by_sample = {-1.5, -1.1, 0.2, -0.3, 0.4, 0.7, 1.3, 0.8};
  const Factor samples = study.column("sample").factor();
  std::vector<double> scores;
  for (const std::int32_t code : samples.codes) {
    scores.push_back(by_sample[std::stoi(samples.levels[code].substr(1))]);
  }
  study.columns.emplace_back("plaques", scores);
  expect_calibrated(study, "(1|individual/sample)", {"plaques"});
}

TEST(DeCalibration, TheWrongLevelIsNot) {
  const PlantedStudy study({.cells_each = 100, .genes = 200});
  const std::vector<DeGene> genes =
      study
          .fit(context(),
               {.formula = "~ marker + (1|individual)", .test = "marker", .force_formula = true})[0]
          .genes;
  EXPECT_GT(share_of(genes, [](const DeGene& gene) { return gene.peer_log_p < std::log(0.05); }),
            0.2);
  EXPECT_EQ(share_of(genes, [](const DeGene& gene) { return std::isnan(gene.log_p); }), 1);
}

TEST(DeCalibration, FindsPlantedEffectsAndCoversThem) {
  const PlantedStudy study({.individuals = 12,
                            .genes = 200,
                            .affected = 200,
                            .within_slope = 0.6,
                            .between_slope = 0.6});
  DeOptions options{.formula = "~ marker + depth + (1|individual/sample)", .test = "marker"};
  const auto is_found = [](const DeGene& gene) { return gene.fdr < 0.05 && gene.log2fc > 0; };
  EXPECT_GT(share_of(study.fit(context(), options)[0].genes, is_found), 0.95);

  options.model = DeModel::negative_binomial;
  const std::vector<DeGene> genes = study.fit(context(), options)[0].genes;
  EXPECT_GT(share_of(genes, is_found), 0.95);
  constexpr double truth = 0.6 / std::numbers::ln2;
  EXPECT_GT(
      share_of(genes,
               [](const DeGene& gene) { return gene.ci_low < truth && truth < gene.ci_high; }),
      0.9);
}

TEST(DeCalibration, IsTheTTestOfSampleMeansInABalancedDesign) {
  constexpr Index samples = 8;
  PlantedStudy study({.individuals = samples, .samples_each = 1, .size_spread = 0, .genes = 10});
  const Factor sample = study.column("sample").factor();
  Matrix<double> means(study.counts.cols, samples, 0);
  Random random(5);
  study.counts = {.cols = means.rows()};
  for (const std::int32_t code : sample.codes) {
    for (std::int32_t gene = 0; gene < means.rows(); ++gene) {
      // The first genes have no variance between samples, so its estimate is often on the boundary.
      const double shift = gene < 5 ? 0 : Random(gene, code).normal();
      study.counts.push(gene, static_cast<float>(10 + shift + random.normal()));
      means(gene, code) += study.counts.values.back() / 60.0;
    }
    study.counts.end_row();
  }

  const DeFit fit = study.fit(
      context(), {.formula = "~ group + (1|sample)", .test = "group", .normalized = true})[0];
  for (Index gene = 0; gene < means.rows(); ++gene) {
    double arms[2] = {};
    for (Index s = 0; s < samples; ++s) {
      arms[s % 2] += means(gene, s) / 4;
    }
    double squares = 0;
    for (Index s = 0; s < samples; ++s) {
      squares += std::pow(means(gene, s) - arms[s % 2], 2);
    }
    const double t = std::abs(arms[1] - arms[0]) / std::sqrt(squares / 6 / 2);
    const double p = 2 * cdf(complement(boost::math::students_t(6), t));
    // The exception is a gene whose samples agree far more closely than its cells lead one to
    // expect.
    if (squares / 6 > 0.4 / 60) {
      EXPECT_NEAR(fit.genes[gene].log_p, std::log(p), 0.01) << gene;
    }
    EXPECT_GT(fit.genes[gene].log_p, std::log(p) - 0.01) << gene;
    EXPECT_NEAR(fit.genes[gene].log2fc, arms[1] - arms[0], 1e-6) << gene;
    EXPECT_EQ(fit.genes[gene].status, DeStatus::all_detected);
  }
}

}  // namespace
}  // namespace cellwarp
