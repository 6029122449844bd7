#include <gmock/gmock.h>

#include <boost/math/special_functions/beta.hpp>

#include "core/machine.hpp"
#include "eqtl/permutation_test.hpp"
#include "eqtl/toy_study.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

std::vector<CisGene> genes_of(const Context& context, const ToyStudy& toy,
                              const EqtlOptions& options, Index block_size = 50) {
  GenotypesInMemory source = toy.source(block_size);
  return map_cis(context, source, toy.studies(), options).studies[0].genes;
}

Values numbers_of(const std::vector<CisGene>& genes) {
  Values numbers;
  for (const CisGene& gene : genes) {
    numbers.insert(numbers.end(), {gene.effect.slope, gene.effect.p.log, gene.p.log, gene.pval_perm,
                                   gene.beta_shape2, gene.qval});
  }
  return numbers;
}

double best_log_p(const ToyStudy& toy, const Values& y) {
  double best = 0;
  for (Index v = 0; v < std::ssize(toy.alleles); ++v) {
    std::vector<Values> columns = toy.covariate_rows();
    columns.push_back(toy.genotype(v));
    best = std::min(best, least_squares(columns, y).back().p.log);
  }
  return best;
}

TEST(TensorqtlStream, HasNumpysFirstPermutations) {
  const Matrix<DonorIndex> table = eqtl::draw_tensorqtl_permutations(2, 10, 1);
  EXPECT_THAT(std::vector(table.data(), table.data() + 20),
              ElementsAre(2, 9, 6, 4, 0, 3, 1, 7, 8, 5, 9, 5, 3, 0, 8, 4, 2, 1, 6, 7));
}

class Cis : public DeviceTest {};

TEST_P(Cis, AGroupIsRankedAgainstNaivePermutationsOfAllItsPhenotypes) {
  constexpr Index permutations = 60;
  ToyStudy toy({.donors = 24, .variants = 6, .missing_share = 0.05});
  const Values first = toy.noise();
  const Values second = plus(toy.noise(), 0.5, first);
  toy.add_gene(2, first, "gene");
  toy.add_gene(3, second, "gene");
  const std::vector<CisGene> genes =
      genes_of(context(), toy, {.permutations = permutations, .seed = 4, .tensorqtl_stream = true});
  ASSERT_EQ(genes.size(), 1);

  const double observed = std::min(best_log_p(toy, first), best_log_p(toy, second));
  const Matrix<DonorIndex> orders = eqtl::draw_tensorqtl_permutations(permutations, 24, 4);
  double reached = 0;
  for (Index b = 0; b < permutations; ++b) {
    double best = 0;
    for (const Values& y : {first, second}) {
      Values permuted;
      std::ranges::transform(orders.row(b), std::back_inserter(permuted),
                             [&](Index i) { return y[i]; });
      best = std::min(best, best_log_p(toy, permuted));
    }
    reached += best <= observed ? 1 : 0;
  }
  EXPECT_EQ(genes[0].group_size, 2);
  EXPECT_EQ(genes[0].phenotype, best_log_p(toy, first) == observed ? 0 : 1);
  EXPECT_NEAR(genes[0].effect.p.log, observed, 1e-9);
  EXPECT_EQ(genes[0].pval_perm, (reached + 1) / (permutations + 1));
}

TEST_P(Cis, FindsPlantedGenesAndAgreesWithTheCpu) {
  ToyStudy toy({.missing_share = 0.01});
  for (Index place = 10; place < 120; place += 20) {
    toy.add_gene(place,
                 rank_normal(plus(toy.noise(), place < 50 ? 2.5 : 0, toy.genotype(place + 2))));
  }
  const EqtlOptions options = {.window = 25'000, .permutations = 250, .fdr = 0.01};
  const std::vector<CisGene> genes = genes_of(context(), toy, options);
  const std::vector<CisGene> on_cpu = genes_of(Context({.device = "cpu"}), toy, options);
  for (std::size_t i = 0; i < genes.size(); ++i) {
    const CisGene& gene = genes[i];
    EXPECT_EQ(gene.is_egene, i < 2);
    EXPECT_NEAR(gene.p.log, on_cpu[i].p.log, 1e-4 * (1 - gene.p.log));
    EXPECT_NEAR(
        gene.p.log,
        std::log(boost::math::ibeta(gene.beta_shape1, gene.beta_shape2, gene.p_true_df.value())),
        1e-9);
    EXPECT_EQ(gene.p_true_df.value() < gene.nominal_threshold, gene.is_egene);
  }
  EXPECT_EQ(genes[0].lead.id, "v12");
  EXPECT_EQ(genes[1].lead.id, "v32");
}

INSTANTIATE_ON_ALL_DEVICES(Cis);

ToyStudy mixed_study(const ToyShape& shape, Index spacing) {
  ToyStudy toy(shape);
  for (Index place = 0; place < shape.variants; place += spacing) {
    const Values y = plus(toy.noise(), 0.5, toy.genotype(place));
    toy.add_gene(place, place / spacing % 3 == 0 ? y : rank_normal(y));
  }
  return toy;
}

TEST(CisInvariance, ThreadsBlocksAndMemoryChangeNoBit) {
  for (const bool dosages : {false, true}) {
    const ToyStudy toy = mixed_study(
        {.donors = 70, .variants = 30'000, .missing_share = 0.01, .dosages = dosages}, 700);
    const EqtlOptions options = {.window = 900'000, .permutations = 130};
    const Values expected =
        numbers_of(genes_of(Context({.device = "cpu", .threads = 1}), toy, options, 30'000));
    GenotypesInMemory source = toy.source(333);
    const Context tight(
        {.device = "cpu", .threads = 3, .memory_bytes = resident_memory_bytes() + (24 << 20)});
    EXPECT_THAT(numbers_of(map_cis(tight, source, toy.studies(), options).studies[0].genes),
                ElementsAreArray(expected));
  }
}

TEST(CisInvariance, TheOrderOfDonorsInAnyInputChangesNoBit) {
  const Context context({.device = "cpu"});
  ToyStudy toy = mixed_study({}, 20);
  const Values expected = numbers_of(genes_of(context, toy, {.permutations = 200}));

  const auto rotate = [](auto&& values, Index steps) {
    std::ranges::rotate(values, values.begin() + steps);
  };
  rotate(toy.samples, 7);
  std::ranges::for_each(toy.alleles, [&](Values& row) { rotate(row, 7); });
  rotate(toy.study.phenotypes.donors, 11);
  rotate(toy.study.covariates.donors, 29);
  for (Index j = 0; j < toy.study.phenotypes.values.rows(); ++j) {
    rotate(toy.study.phenotypes.values.row(j), 11);
  }
  rotate(toy.study.covariates.values.row(0), 29);
  rotate(toy.study.covariates.values.row(1), 29);
  EXPECT_THAT(numbers_of(genes_of(context, toy, {.permutations = 200})),
              ElementsAreArray(expected));
}

TEST(CisInvariance, AStudyGivesTheSameAloneAsBesideAnother) {
  const Context context({.device = "cpu"});
  ToyStudy toy = mixed_study({}, 20);
  EqtlStudy other = toy.study;
  other.covariates.values(0, 5) = NAN;
  toy.study.covariates.values(0, 9) = NAN;
  GenotypesInMemory source = toy.source();
  const CisResult both =
      map_cis(context, source, std::vector{other, toy.study}, {.permutations = 200});
  EXPECT_THAT(numbers_of(both.studies[1].genes),
              ElementsAreArray(numbers_of(genes_of(context, toy, {.permutations = 200}))));
}

TEST(CisFaults, AGeneThatCannotBeFittedKeepsItsRow) {
  const Context context({.device = "cpu"});
  ToyStudy toy({});
  Values incomplete = toy.noise();
  incomplete[3] = NAN;
  toy.add_gene(5, Values(60, 0.3));
  toy.add_gene(6, toy.covariate_rows()[1]);
  toy.add_gene(7, incomplete);
  toy.add_gene(9000, toy.noise());
  toy.add_gene(8, toy.genotype(8));
  toy.add_gene(9, toy.noise());
  const std::vector<CisGene> genes = genes_of(context, toy, {.permutations = 100});
  std::vector<std::string_view> statuses;
  std::ranges::transform(genes, std::back_inserter(statuses),
                         [](const CisGene& gene) { return to_string(gene.status); });
  EXPECT_THAT(statuses,
              ElementsAre("constant", "constant", "missing_values", "no_variants", "ok", "ok"));
  EXPECT_TRUE(std::isnan(genes[0].qval));
  EXPECT_TRUE(genes[4].is_egene);
}

TEST(CisFaults, WhatCannotFitTheBudgetIsRefused) {
  ToyStudy toy({});
  toy.add_gene(5, toy.noise());
  const Context tight({.device = "cpu", .memory_bytes = resident_memory_bytes() + (64 << 20)});
  EXPECT_THAT([&] { genes_of(tight, toy, {.permutations = 10'000'000}); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("--memory")));
}

TEST(Acat, CombinesTheNominalPValues) {
  const Context context({.device = "cpu"});
  ToyStudy toy({.variants = 9});
  toy.add_gene(4, toy.noise());
  CollectedPairs pairs;
  GenotypesInMemory source = toy.source();
  map_nominal(context, source, toy.studies(), {}, pairs);
  double mean = 0;
  for (const auto& [key, pair] : pairs.all) {
    mean += std::tan((0.5 - pair.effects[0].p.value()) * std::numbers::pi) / 9;
  }
  EXPECT_NEAR(genes_of(context, toy, {.permutations = 0})[0].p.value(),
              0.5 - std::atan(mean) / std::numbers::pi, 1e-12);
}

}  // namespace
}  // namespace cellwarp::test
