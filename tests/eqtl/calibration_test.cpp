#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "eqtl/toy_study.hpp"

namespace cellwarp::test {
namespace {

constexpr Index null_genes = 1200;

/// Three binomial standard deviations.
double chance(double level, Index count) {
  return 3 * std::sqrt(level * (1 - level) / static_cast<double>(count));
}

struct NullCase {
  std::string name;
  double min_frequency;
  double max_frequency;
  double zero_share;
  bool rank_transformed;
};

class NullGenes : public ::testing::TestWithParam<NullCase> {
 protected:
  static Values gene_p_values(Index permutations) {
    const NullCase& shape = GetParam();
    ToyStudy toy({.donors = 120,
                  .variants = 600,
                  .min_frequency = shape.min_frequency,
                  .max_frequency = shape.max_frequency});
    for (Index gene = 0; gene < null_genes; ++gene) {
      Values y = toy.noise();
      for (double& value : y) {
        value = toy.random.uniform() < shape.zero_share ? 0 : std::exp(value);
      }
      toy.add_gene(gene / 2, shape.rank_transformed ? rank_normal(y) : y);
    }
    GenotypesInMemory source = toy.source();
    const CisResult result = map_cis(Context({.device = "cpu"}), source, toy.studies(),
                                     {.window = 30'000, .permutations = permutations});
    Values p_values;
    for (const CisGene& gene : result.studies[0].genes) {
      p_values.push_back(gene.p.value());
    }
    RecordProperty(
        "summary",
        fmt::format("{:.4f} below 0.05, {:.4f} below 0.01, Kolmogorov {:.2f}, {} misfits",
                    share_below(p_values, 0.05), share_below(p_values, 0.01),
                    kolmogorov_statistic(p_values),
                    std::ranges::count(result.studies[0].genes, PhenotypeStatus::beta_misfit,
                                       &CisGene::status)));
    return p_values;
  }
};

TEST_P(NullGenes, HaveUniformPermutationPValues) {
  const Values p_values = gene_p_values(2000);
  EXPECT_LT(kolmogorov_statistic(p_values), 1.95);
  for (const double level : {0.05, 0.01}) {
    EXPECT_NEAR(share_below(p_values, level), level, chance(level, null_genes));
  }
  EXPECT_LE(share_below(p_values, 1e-4) * null_genes, 2);
}

INSTANTIATE_TEST_SUITE_P(, NullGenes,
                         ::testing::Values(NullCase{"common", 0.1, 0.9, 0, true},
                                           NullCase{"rare_variants", 0.002, 0.03, 0, true},
                                           NullCase{"sparse_genes", 0.1, 0.9, 0.8, true},
                                           NullCase{"sparse_and_rare", 0.002, 0.03, 0.8, true},
                                           NullCase{"skewed_sparse_and_rare", 0.002, 0.03, 0.8,
                                                    false}),
                         [](const auto& test) { return test.param.name; });

TEST(NullAcat, HoldsItsLevel) {
  ToyStudy toy({.donors = 120, .variants = 600});
  for (Index gene = 0; gene < null_genes; ++gene) {
    toy.add_gene(gene / 2, toy.noise());
  }
  GenotypesInMemory source = toy.source();
  Values p_values;
  const CisResult result = map_cis(Context({.device = "cpu"}), source, toy.studies(),
                                   {.window = 30'000, .permutations = 0});
  for (const CisGene& gene : result.studies[0].genes) {
    p_values.push_back(gene.p.value());
  }
  RecordProperty("summary", fmt::format("{:.4f} below 0.05", share_below(p_values, 0.05)));
  EXPECT_NEAR(share_below(p_values, 0.05), 0.05, chance(0.05, null_genes));
}

/// Three cell types whose noise is correlated within a donor, and who each lack some donors. The
/// slope of each gene's causal variant is `slope` in the first, and `other_slope` in the others.
std::vector<EffectDifference> differences(double slope, double other_slope, Index genes) {
  ToyStudy toy({.donors = 150, .variants = 600, .linkage = 0.3});
  std::vector<ToyStudy> types(3, toy);
  for (Index gene = 0; gene < genes; ++gene) {
    const Values of_donor = toy.noise(0.8);
    for (Index type = 0; type < 3; ++type) {
      const Values noise = plus(of_donor, 1, toy.noise(0.5 + 0.1 * type));
      types[type].add_gene(gene, plus(noise, type == 0 ? slope : other_slope, toy.genotype(gene)));
    }
  }
  std::vector<EqtlStudy> studies;
  for (Index type = 0; type < 3; ++type) {
    studies.push_back(types[type].study);
    studies.back().covariates = toy.table({toy.noise(), toy.noise(), toy.noise()});
    std::fill_n(&studies.back().covariates.values(0, 20 * type), 10 + 5 * type, NAN);
  }
  GenotypesInMemory source = toy.source();
  return map_cis(Context({.device = "cpu"}), source, studies,
                 {.window = 10'000, .permutations = 300, .qvalue_lambda = 0})
      .differences;
}

Values p_values_of(const std::vector<EffectDifference>& rows, Index study) {
  Values p_values;
  for (const EffectDifference& row : rows) {
    if (row.study == study) {
      p_values.push_back(row.p.value());
    }
  }
  return p_values;
}

TEST(EffectDifferences, AStrongSharedEffectGivesUniformPValues) {
  const Values p_values = p_values_of(differences(1.5, 1.5, 600), 0);
  ASSERT_EQ(p_values.size(), 600);
  RecordProperty("summary", fmt::format("{:.4f} below 0.05", share_below(p_values, 0.05)));
  EXPECT_LT(kolmogorov_statistic(p_values), 1.95);
  EXPECT_NEAR(share_below(p_values, 0.05), 0.05, chance(0.05, 600));
}

TEST(EffectDifferences, BeingSignificantInOneTypeOnlyIsNoDifference) {
  const Values p_values = p_values_of(differences(0.35, 0.35, 600), 2);
  ASSERT_GT(p_values.size(), 50);
  ASSERT_LT(p_values.size(), 450);
  RecordProperty("summary", fmt::format("{:.4f} of {} below 0.05", share_below(p_values, 0.05),
                                        p_values.size()));
  EXPECT_LT(share_below(p_values, 0.05), 0.05 + chance(0.05, std::ssize(p_values)));
}

TEST(EffectDifferences, AnEffectInOneTypeIsFound) {
  const std::vector<EffectDifference> rows = differences(1.5, 0, 100);
  EXPECT_GT(share_below(p_values_of(rows, 0), 0.01), 0.95);
  EXPECT_EQ(rows[0].studies_compared, 3);
  EXPECT_NEAR(rows[0].effects[0].slope, 1.5, 0.5);
  EXPECT_NEAR(rows[0].effects[2].slope, 0, 0.5);
}

}  // namespace
}  // namespace cellwarp::test
