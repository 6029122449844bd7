#include <gmock/gmock.h>

#include <set>

#include "eqtl/toy_study.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

class Modes : public DeviceTest {
 protected:
  /// Gene 0 has the causal variants 10 and 40, gene 1 has 25, and gene 2 none. 26 is a copy of 25.
  static ToyStudy planted_study() {
    ToyStudy toy({.donors = 90, .variants = 50, .linkage = 0.5});
    toy.alleles[26] = toy.alleles[25];
    toy.add_gene(20, plus(plus(toy.noise(), 2.2, toy.genotype(10)), -1.6, toy.genotype(40)));
    toy.add_gene(25, plus(toy.noise(), 1.3, toy.genotype(25)));
    toy.add_gene(30, toy.noise());
    return toy;
  }

  static Values gene_values(const ToyStudy& toy, Index gene) {
    const std::span<const double> row = toy.study.phenotypes.values.row(gene);
    return {row.begin(), row.end()};
  }

  EqtlOptions options_ = {.permutations = 120, .fdr = 0.01};
};

TEST_P(Modes, IndependentSignalsAreThePlantedOnesGivenEachOther) {
  const ToyStudy toy = planted_study();
  GenotypesInMemory source = toy.source();
  const StudyResult result = map_independent(context(), source, toy.studies(), options_).studies[0];
  ASSERT_EQ(result.signals.size(), 3);
  std::vector<Values> columns = toy.covariate_rows();
  columns.insert(columns.begin(), {toy.genotype(10), toy.genotype(40)});
  const std::vector<Effect> joint = least_squares(columns, gene_values(toy, 0));
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(result.signals[i].lead.id, i == 0 ? "v10" : "v40");
    EXPECT_EQ(result.signals[i].rank, i + 1);
    expect_same_effect(result.signals[i].effect, joint[i]);
  }
  EXPECT_EQ(result.signals[2].lead.id, "v25");
  EXPECT_EQ(result.signals[2].p.log, result.genes[1].p.log);

  options_.max_signals = 1;
  EXPECT_EQ(map_independent(context(), source, toy.studies(), options_).studies[0].signals.size(),
            2);
}

TEST_P(Modes, CredibleSetsHoldThePlantedVariantsAndShareACopy) {
  const ToyStudy toy = planted_study();
  GenotypesInMemory source = toy.source();
  options_.max_signals = 4;
  const StudyResult result = fine_map(context(), source, toy.studies(), options_).studies[0];
  std::map<std::pair<Index, int>, std::vector<std::string>> sets;
  for (const CredibleVariant& member : result.credible_variants) {
    sets[{member.phenotype, member.set}].push_back(member.variant.id);
    EXPECT_NEAR(member.pip, member.phenotype == 0 ? 1 : 0.5, 0.03);
  }
  std::vector<std::vector<std::string>> members;
  std::ranges::transform(sets, std::back_inserter(members),
                         [](const auto& set) { return set.second; });
  EXPECT_THAT(members, UnorderedElementsAre(ElementsAre("v10"), ElementsAre("v40"),
                                            ElementsAre("v25", "v26")));
  expect_same_effect(result.credible_variants.back().effect, result.genes[1].effect);
}

TEST_P(Modes, APhenotypeWithoutNoiseHasItsVariantAndNoInteraction) {
  ToyStudy toy({.variants = 20, .linkage = 0.3});
  toy.add_gene(7, toy.genotype(7));
  GenotypesInMemory source = toy.source();
  const StudyResult result = fine_map(context(), source, toy.studies(), options_).studies[0];
  ASSERT_EQ(result.credible_variants.size(), 1);
  EXPECT_EQ(result.credible_variants[0].variant.id, "v7");

  toy.study.interactions = toy.table({toy.noise()});
  CollectedPairs pairs;
  map_interaction(context(), source, toy.studies(), {}, pairs);
  EXPECT_GT(pairs.at(0, "v7").effects[2].p.value(), 0.5);
}

TEST_P(Modes, InteractionsMatchLeastSquares) {
  for (const Index count : {1, 2}) {
    ToyStudy toy({.donors = 70, .variants = 12, .missing_share = 0.02});
    std::vector<Values> variables = {plus(Values(70, 40), 1, toy.noise(9)), toy.noise()};
    variables.resize(count);
    toy.study.interactions = toy.table(variables);
    const Values y =
        plus(toy.noise(), 0.3, times(toy.genotype(5), plus(variables[0], -40, Values(70, 1))));
    toy.add_gene(5, y);
    GenotypesInMemory source = toy.source();
    CollectedPairs pairs;
    const InteractionResult top =
        map_interaction(context(), source, toy.studies(), {}, pairs)[0][0];

    ASSERT_EQ(pairs.all.size(), 12);
    for (const auto& [key, pair] : pairs.all) {
      std::vector<Values> columns = {toy.genotype(pair.variant.position / 1000 - 1)};
      columns.insert(columns.end(), variables.begin(), variables.end());
      std::ranges::transform(variables, std::back_inserter(columns),
                             [g = columns[0]](const Values& e) { return times(e, g); });
      std::ranges::copy(toy.covariate_rows(), std::back_inserter(columns));
      const std::vector<Effect> expected = least_squares(columns, y);
      for (Index term = 0; term < 2 * count + 1; ++term) {
        expect_same_effect(pair.effects[term], expected[term]);
      }
    }
    EXPECT_EQ(top.lead.id, "v5");
    EXPECT_NEAR(top.p.log, top.effects[count + 1].p.log + std::log(count * top.effective_tests),
                1e-12);
  }
}

TEST_P(Modes, AnInteractionVariableAmongTheCovariatesLosesOnlyItsOwnTerm) {
  ToyStudy toy({.variants = 6});
  const std::vector<Values> covariates = toy.covariate_rows();
  toy.study.interactions = toy.table({covariates[1]});
  toy.alleles[2].assign(60, 0);
  std::ranges::transform(covariates[1], toy.alleles[3].begin(),
                         [](double e) { return e > 0.5 ? 1 : 0; });
  toy.add_gene(3, toy.noise());
  GenotypesInMemory source = toy.source();
  CollectedPairs pairs;
  map_interaction(context(), source, toy.studies(), {}, pairs);
  EXPECT_EQ(pairs.all.size(), 4) << "v2 is constant, and v3 absent from the lower half";
  const std::vector<Effect> expected = least_squares(
      {toy.genotype(0), times(toy.genotype(0), covariates[1]), covariates[0], covariates[1]},
      gene_values(toy, 0));
  const std::vector<Effect>& found = pairs.at(0, "v0").effects;
  expect_same_effect(found[0], expected[0]);
  EXPECT_TRUE(std::isnan(found[1].slope));
  expect_same_effect(found[2], expected[1]);
}

TEST(EffectiveTests, CountDistinctVariantsInEachRun) {
  // With this many donors there is almost no shrinkage, so each block of copies is one eigenvalue.
  ToyStudy toy({.donors = 4000, .variants = 260, .linkage = 0});
  for (Index v = 0; v < 260; ++v) {
    toy.alleles[v] = toy.alleles[v / 20 * 20];
  }
  toy.study.interactions = toy.table({toy.noise()});
  toy.add_gene(0, toy.noise());
  toy.add_gene(1009, toy.noise());
  GenotypesInMemory source = toy.source();
  CollectedPairs pairs;
  const auto genes =
      map_interaction(Context({.device = "cpu"}), source, toy.studies(), {}, pairs)[0];
  EXPECT_EQ(genes[0].effective_tests, 10 + 3);
  EXPECT_EQ(genes[1].effective_tests, 11 + 3);
}

class CollectedTrans final : public TransSink {
 public:
  void write(Index /*study*/, const std::string& /*chromosome*/,
             std::span<const TransPair> pairs) override {
    for (const TransPair& pair : pairs) {
      all[{pair.phenotype, pair.variant->id}] = pair.effect;
    }
  }

  std::map<std::pair<Index, std::string>, Effect> all;
};

TEST_P(Modes, TransKeepsExactlyTheDistantPairsBelowTheThreshold) {
  ToyStudy toy({.donors = 50, .missing_share = 0.02});
  for (Index gene = 0; gene < 70; ++gene) {
    toy.add_gene(gene, plus(toy.noise(), gene % 5 * 2, toy.genotype(gene * 7 % 120)));
  }
  GenotypesInMemory source = toy.source();
  CollectedPairs nominal;
  map_nominal(context(), source, toy.studies(), {}, nominal);
  toy.study.phenotypes.phenotypes[1].chromosome = "2";
  CollectedTrans trans;
  map_trans(context(), source, toy.studies(), {.trans_pval = 0.02, .trans_distance = 20'000},
            trans);

  std::size_t expected = 0;
  for (const auto& [key, pair] : nominal.all) {
    const Index gene = std::get<1>(key);
    const bool is_far = gene == 1 || std::abs(pair.variant.position - 1000 * (gene + 1)) > 20'000;
    if (is_far && pair.effects[0].p.value() < 0.02) {
      ++expected;
      expect_same_effect(trans.all.at({gene, pair.variant.id}), pair.effects[0]);
    }
  }
  EXPECT_GT(expected, 150);
  EXPECT_EQ(trans.all.size(), expected);
}

INSTANTIATE_ON_ALL_DEVICES(Modes);

}  // namespace
}  // namespace cellwarp::test
