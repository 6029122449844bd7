#include <gmock/gmock.h>

#include "eqtl/toy_study.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::ThrowsMessage;

CollectedPairs all_pairs(const Context& context, const ToyStudy& toy, const EqtlOptions& options) {
  CollectedPairs pairs;
  GenotypesInMemory source = toy.source();
  map_nominal(context, source, toy.studies(), options, pairs);
  return pairs;
}

class Nominal : public DeviceTest {};

TEST_P(Nominal, WorkedExample) {
  ToyStudy toy({.donors = 8, .variants = 2, .covariates = 0});
  toy.alleles = {{0, 0, 0, 1, 1, 1, 2, 2}, {2, 2, 2, 1, 1, 1, 0, 0}};
  toy.add_gene(0, {5.2, 4.8, 5.0, 5.4, 5.8, 5.6, 6.2, 6.2});
  const CollectedPairs pairs = all_pairs(context(), toy, {});
  const PValue p = {std::log(1.882798093455586e-4)};
  expect_same_effect(pairs.at(0, "v0").effects[0], {0.6, 0.07396002616336388, p}, 1e-11);
  expect_same_effect(pairs.at(0, "v1").effects[0], {-0.6, 0.07396002616336388, p}, 1e-11);

  GenotypesInMemory source = toy.source();
  const CisGene gene =
      map_cis(context(), source, toy.studies(), {.permutations = 0}).studies[0].genes[0];
  EXPECT_EQ(gene.lead.id, "v0");
  EXPECT_EQ(gene.lead.af, 0.4375);
  EXPECT_EQ(gene.lead.ma_samples, 5);
  EXPECT_EQ(gene.lead.ma_count, 7);
  EXPECT_NEAR(gene.ci_low, 0.4190263354698729, 1e-13);
  EXPECT_NEAR(gene.ci_high, 0.7809736645301271, 1e-13);
}

TEST_P(Nominal, MatchesLeastSquaresWithMissingCallsAndDosages) {
  for (const bool dosages : {false, true}) {
    ToyStudy toy({.donors = 41, .missing_share = 0.05, .dosages = dosages});
    std::vector<Values> genes;
    for (const Index place : {100, 10, 14, 60}) {
      toy.add_gene(place, genes.emplace_back(plus(toy.noise(), 0.8, toy.genotype(place))));
    }
    const CollectedPairs pairs = all_pairs(context(), toy, {.window = 15'000});
    EXPECT_EQ(pairs.all.size(), 31 + 26 + 30 + 31);
    for (const auto& [key, pair] : pairs.all) {
      std::vector<Values> columns = toy.covariate_rows();
      columns.push_back(toy.genotype(pair.variant.position / 1000 - 1));
      expect_same_effect(pair.effects[0], least_squares(columns, genes[std::get<1>(key)]).back());
    }
  }
}

TEST_P(Nominal, UndefinedVariantsKeepARowWithoutValues) {
  ToyStudy toy({.donors = 30, .variants = 5});
  toy.alleles[0].assign(30, 0);
  toy.alleles[1].assign(30, 1);
  toy.alleles[2].assign(30, NAN);
  toy.study.covariates = toy.table({toy.noise(), plus(Values(30, 7), -3, toy.alleles[3])});
  toy.add_gene(2, toy.noise());
  const CollectedPairs pairs = all_pairs(context(), toy, {});
  for (const char* id : {"v0", "v1", "v2", "v3"}) {
    EXPECT_THAT(pairs.at(0, id).effects[0].slope, IsNan()) << id;
  }
  EXPECT_THAT(pairs.at(0, "v2").variant.af, IsNan());
  EXPECT_GT(pairs.at(0, "v4").effects[0].slope_se, 0);
}

INSTANTIATE_ON_ALL_DEVICES(Nominal);

class NominalInput : public ::testing::Test {
 protected:
  NominalInput() { toy_.add_gene(60, gene_); }

  void expect_refusal(const std::string& words, const EqtlOptions& options = {}) const {
    EXPECT_THAT([&] { all_pairs(context_, toy_, options); },
                ThrowsMessage<InputError>(HasSubstr(words)));
  }

  Context context_{{.device = "cpu"}};
  ToyStudy toy_{{}};
  Values gene_ = toy_.noise();
};

TEST_F(NominalInput, DonorsAreChosenBeforeFrequenciesAndMeans) {
  toy_.alleles[60][20] = NAN;
  toy_.samples[0] = "only_genotyped";
  toy_.study.covariates.values(1, 1) = NAN;
  const CollectedPairs pairs = all_pairs(context_, toy_, {});
  EXPECT_THAT(context_.log().notices, Contains(HasSubstr("'d0000'")));
  EXPECT_THAT(context_.log().notices, Contains(HasSubstr("'d0001'")));
  EXPECT_EQ(context_.log().dropped.at("donors"), 2);

  const auto without_two = [](Values values) { return Values(values.begin() + 2, values.end()); };
  toy_.alleles[60] = without_two(toy_.alleles[60]);
  const std::vector<Values> columns = {without_two(toy_.covariate_rows()[0]),
                                       without_two(toy_.covariate_rows()[1]), toy_.genotype(60)};
  expect_same_effect(pairs.at(0, "v60").effects[0], least_squares(columns, without_two(gene_))[2]);
}

TEST_F(NominalInput, CollinearCovariatesAreNamedAndChangeNothing) {
  const Effect expected = all_pairs(context_, toy_, {}).at(0, "v7").effects[0];
  const std::vector<Values> rows = toy_.covariate_rows();
  toy_.study.covariates =
      toy_.table({rows[0], Values(60, 0.1), rows[1], plus(rows[0], 1e3, rows[1])});
  expect_same_effect(all_pairs(context_, toy_, {}).at(0, "v7").effects[0], expected);
  EXPECT_THAT(context_.log().notices, Contains(HasSubstr("'c1', 'c3'")));
}

TEST_F(NominalInput, APairedCovariateAppliesToItsGeneAlone) {
  const Values other = toy_.noise();
  const Values paired = toy_.noise();
  toy_.add_gene(61, other);
  toy_.study.paired_covariates = toy_.table({paired});
  toy_.study.paired_covariates.names = {"g1"};
  const CollectedPairs pairs = all_pairs(context_, toy_, {});
  std::vector<Values> columns = toy_.covariate_rows();
  columns.push_back(toy_.genotype(7));
  expect_same_effect(pairs.at(0, "v7").effects[0], least_squares(columns, gene_)[2]);
  columns.push_back(paired);
  expect_same_effect(pairs.at(1, "v7").effects[0], least_squares(columns, other)[2]);
}

TEST_F(NominalInput, TheFrequencyFilterKeepsItsBoundary) {
  toy_.alleles[3].assign(60, 2);
  toy_.alleles[4].assign(60, 2);
  std::fill_n(toy_.alleles[3].begin(), 6, 1);
  std::fill_n(toy_.alleles[4].begin(), 5, 1);
  const CollectedPairs pairs = all_pairs(context_, toy_, {.min_maf = 0.05});
  EXPECT_EQ(pairs.at(0, "v3").variant.ma_count, 6);
  EXPECT_EQ(pairs.all.size(), 119);
  EXPECT_EQ(context_.log().dropped.at("variants_below_maf"), 1);
}

TEST_F(NominalInput, ChromosomesMatchAcrossThePrefixOrNotAtAll) {
  Phenotype& gene = toy_.study.phenotypes.phenotypes[0];
  gene.chromosome = "chr1";
  EXPECT_EQ(all_pairs(context_, toy_, {}).all.size(), 120);
  EXPECT_THAT(context_.log().notices, Contains(HasSubstr("'chr1'")));
  gene.start = gene.end = 50'000'000;
  expect_refusal("genome build");
  gene.chromosome = "chr2";
  expect_refusal("shares no chromosome");
}

TEST_F(NominalInput, NothingToTestIsAnError) {
  expect_refusal("a window", {.window = -1});
  std::ranges::fill(toy_.alleles, Values(60, 0));
  expect_refusal("no pair could be tested");
  std::vector<Values> many(58);
  std::ranges::generate(many, [&] { return toy_.noise(); });
  toy_.study.covariates = toy_.table(many);
  expect_refusal("no degree of freedom");
  std::ranges::for_each(toy_.samples, [](std::string& name) { name = "X" + name; });
  expect_refusal("no donor of the phenotypes has genotypes");
  toy_.study.phenotypes.donors[1] = "d0000";
  expect_refusal("'d0000' twice");
}

TEST_F(NominalInput, UnsortedVariantsAreRefused) {
  const auto block = [](const char* chromosome, Index position) {
    return GenotypeBlock{chromosome, {{position, "v"}}, Matrix<Call>(1, 60, 0)};
  };
  for (const auto& blocks :
       {std::vector{block("1", 9), block("1", 8)}, {block("1", 1), block("2", 2), block("1", 3)}}) {
    GenotypesInMemory source(toy_.samples, blocks);
    EXPECT_THAT([&] { map_cis(context_, source, toy_.studies()); },
                ThrowsMessage<InputError>(HasSubstr("Sort the variants")));
  }
}

}  // namespace
}  // namespace cellwarp::test
