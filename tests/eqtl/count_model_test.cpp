#include "eqtl/count_model.hpp"

#include <gmock/gmock.h>

#include <Eigen/Dense>
#include <random>

#include "eqtl/toy_study.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr EqtlOptions count_options = {.model = EqtlModel::negative_binomial};

Values draw_counts(const Values& log_means, double dispersion, std::mt19937& generator) {
  std::gamma_distribution<double> gamma(1 / dispersion, dispersion);
  Values counts;
  for (const double log_mean : log_means) {
    counts.push_back(
        std::poisson_distribution<int>(std::exp(log_mean) * gamma(generator) + 1e-12)(generator));
  }
  return counts;
}

/// The null model by plain IRLS at a given dispersion.
struct NaiveNull {
  NaiveNull(const ToyStudy& toy, const Values& y, const Values& offsets, double dispersion)
      : counts(Eigen::Map<const Eigen::ArrayXd>(y.data(), std::ssize(y))),
        design(Eigen::MatrixXd::Ones(counts.size(), 3)) {
    design.rightCols(2) =
        Eigen::Map<const Eigen::MatrixXd>(toy.study.covariates.values.data(), counts.size(), 2);
    const Eigen::Map<const Eigen::ArrayXd> offset(offsets.data(), counts.size());
    means = counts + 1;
    for (int step = 0; step < 100; ++step) {
      const Eigen::ArrayXd working =
          (means.log() - offset + (counts - means) / means) * weights(dispersion);
      means =
          (offset +
           (design * (information(dispersion).inverse() * (design.transpose() * working.matrix())))
               .array())
              .exp();
    }
  }

  Eigen::ArrayXd weights(double dispersion) const { return means / (1 + dispersion * means); }
  Eigen::MatrixXd information(double dispersion) const {
    return design.transpose() * weights(dispersion).matrix().asDiagonal() * design;
  }
  double adjusted_likelihood(double dispersion) const {
    const double size = 1 / dispersion;
    double sum = -std::log(information(dispersion).determinant()) / 2;
    for (Index i = 0; i < counts.size(); ++i) {
      sum += std::lgamma(counts[i] + size) - std::lgamma(size) + size * std::log(size) -
             (counts[i] + size) * std::log(means[i] + size);
    }
    return sum;
  }

  Eigen::ArrayXd counts;
  Eigen::MatrixXd design;
  Eigen::ArrayXd means;
};

class CountModel : public DeviceTest {};

TEST_P(CountModel, MatchesANaiveScoreTestAtTheBestDispersion) {
  std::mt19937 generator(1);
  ToyStudy toy({.donors = 90, .variants = 20, .missing_share = 0.02});
  const Values offsets = plus(Values(90, 2), 1, toy.noise(0.5));
  const Values counts = draw_counts(
      plus(plus(offsets, 0.3, toy.covariate_rows()[0]), 0.6, toy.genotype(8)), 0.2, generator);
  toy.study.offsets = toy.table({offsets});
  toy.add_gene(10, counts);
  GenotypesInMemory source = toy.source();
  const CisGene gene = map_cis(context(), source, toy.studies(), count_options).studies[0].genes[0];
  EXPECT_EQ(gene.lead.id, "v8");

  const NaiveNull null(toy, counts, offsets, gene.dispersion);
  for (const double factor : {0.9995, 1.0005}) {
    EXPECT_GT(null.adjusted_likelihood(gene.dispersion),
              null.adjusted_likelihood(factor * gene.dispersion));
  }
  const Values genotype = toy.genotype(8);
  const Eigen::Map<const Eigen::ArrayXd> g(genotype.data(), 90);
  const Eigen::ArrayXd weighted = null.weights(gene.dispersion) * g;
  const Eigen::VectorXd overlap = null.design.transpose() * weighted.matrix();
  const double score = (weighted * (null.counts / null.means - 1)).sum();
  const double variance =
      (weighted * g).sum() - overlap.dot(null.information(gene.dispersion).inverse() * overlap);
  expect_same_effect(gene.effect,
                     {score / variance,
                      1 / std::sqrt(variance),
                      {std::log(std::erfc(std::fabs(score) / std::sqrt(2 * variance)))}},
                     1e-4);
}

TEST_P(CountModel, OnlyAVariantInTheSpanOfTheCovariatesIsUndefined) {
  std::mt19937 generator(4);
  ToyStudy toy({.variants = 4});
  toy.study.covariates = toy.table({toy.genotype(1), plus(toy.genotype(2), 1, toy.noise(1e-3))});
  toy.add_gene(0, draw_counts(Values(60, 3), 0.1, generator));
  toy.study.offsets = toy.table({Values(60, 0)});
  GenotypesInMemory source = toy.source();
  CollectedPairs pairs;
  map_nominal(context(), source, toy.studies(), count_options, pairs);
  EXPECT_TRUE(std::isnan(pairs.at(0, "v1").effects[0].slope));
  EXPECT_GT(pairs.at(0, "v2").effects[0].slope_se, 100 * pairs.at(0, "v3").effects[0].slope_se);
}

INSTANTIATE_ON_ALL_DEVICES(CountModel);

TEST(CountNull, ConvergesOnPoissonSparseAndWildCounts) {
  std::mt19937 generator(2);
  ToyStudy toy({.donors = 80, .variants = 1});
  eqtl::Basis basis(80);
  Values batch(80, 0);
  std::fill_n(batch.begin(), 10, 1);
  for (const Values& covariate : {toy.noise(), toy.noise(), batch}) {
    basis.extend(covariate);
  }
  for (int trial = 0; trial < 180; ++trial) {
    const double log_mean = std::array{-1.5, 2.0, 9.0}[trial % 3];
    const double dispersion = std::array{1e-7, 0.3, 5.0}[trial / 3 % 3];
    Values counts = draw_counts(Values(80, log_mean), dispersion, generator);
    counts[40] += trial % 2 == 0 ? 1 : 30 * std::ceil(std::exp(log_mean));
    EXPECT_TRUE(eqtl::fit_count_null(counts, Values(80, 0), basis)) << "trial " << trial;
  }
}

TEST(CountModelCalibration, NullPValuesAreUniform) {
  std::mt19937 generator(3);
  for (const double log_mean : {0.0, 4.0}) {
    ToyStudy toy({.donors = 200,
                  .variants = 1500,
                  .linkage = 0,
                  .min_frequency = 0.05,
                  .max_frequency = 0.5});
    const Values offsets = toy.noise(0.5);
    toy.study.offsets = toy.table({offsets});
    for (Index gene = 0; gene < 300; ++gene) {
      toy.add_gene(5 * gene, draw_counts(plus(Values(200, log_mean), 1, offsets), 0.3, generator));
    }
    GenotypesInMemory source = toy.source();
    CollectedPairs pairs;
    map_nominal(Context({.device = "cpu"}), source, toy.studies(),
                {.model = EqtlModel::negative_binomial, .window = 50'000}, pairs);
    Values p_values;
    std::ranges::transform(pairs.all, std::back_inserter(p_values),
                           [](const auto& pair) { return pair.second.effects[0].p.value(); });
    EXPECT_NEAR(share_below(p_values, 0.05), 0.05, 0.005) << log_mean;
    EXPECT_LT(share_below(p_values, 0.001), 0.002) << log_mean;
  }
}

TEST(CountModelInput, NeedsCountsLogOffsetsAndAModeThatTakesIt) {
  const Context context({.device = "cpu"});
  ToyStudy toy({});
  toy.add_gene(3, toy.noise());
  GenotypesInMemory source = toy.source();
  const auto run = [&] { map_cis(context, source, toy.studies(), count_options); };
  EXPECT_THAT(run, ThrowsMessage<InputError>(HasSubstr("raw counts")));
  std::ranges::copy(toy.genotype(3), toy.study.phenotypes.values.data());
  EXPECT_THAT(run, ThrowsMessage<InputError>(HasSubstr("has no counts")));
  toy.study.offsets = toy.table({Values(60, 25'000)});
  EXPECT_THAT(run, ThrowsMessage<InputError>(HasSubstr("natural log")));
  EXPECT_THAT([&] { fine_map(context, source, toy.studies(), count_options); },
              ThrowsMessage<InputError>(HasSubstr("linear model")));
}

}  // namespace
}  // namespace cellwarp::test
