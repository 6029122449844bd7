#include <gtest/gtest.h>

#include <cmath>

#include "cellwarp/esnp.hpp"
#include "core/random.hpp"
#include "stats/rank_sum.hpp"

namespace cellwarp {
namespace {

// The expected values are those of scipy.stats.mannwhitneyu.
TEST(RankSum, MatchesSciPy) {
  const auto pval = [](const std::vector<double>& x, const std::vector<double>& y) {
    return std::exp(stats::rank_sum_log_pval(x, y));
  };
  EXPECT_NEAR(pval({1.1, 2.2, -3.3, 4.4, 9}, {0.5, -1.5, -2, 2.1, -7, -8, 3}), 0.148989898989899,
              1e-12);
  EXPECT_NEAR(pval({0, 0, 1, 2, 2, 5}, {0, 0, 0, 0, 1, 0, 1, 0, 3}), 0.17724253048669103, 1e-12);
  std::vector<double> x;
  std::vector<double> y;
  for (int i = 0; i < 60; ++i) {
    x.push_back(1.5 * i + 0.25);
    y.push_back(i);
  }
  y.resize(55);
  EXPECT_NEAR(pval(x, y), 0.00032851472428622753, 1e-12);
  EXPECT_TRUE(std::isnan(pval({}, {1})));
  EXPECT_TRUE(std::isnan(pval({2, 2}, {2})));
}

/// Paired cells whose two depths rise together. Gene g has eSNPs on peaks 2g and 2g + 1. In the
/// first `planted` genes an open peak triples expression, and peak 2g is open mostly in type 0.
struct Multiome {
  Multiome(Index genes, Index cells, Index planted) {
    Random random(1);
    std::vector<double> rates;
    for (Index gene = 0; gene < genes; ++gene) {
      rna.genes.names.push_back("g" + std::to_string(gene));
      rates.push_back(gene < planted ? 1 : 0.1 * std::exp(1.5 * random.normal()));
      for (const Index start : {2000 * gene, 2000 * gene + 1000}) {
        atac.peaks.push_back({"1", start, start + 500});
        regions.push_back(
            {"r" + std::to_string(start), rna.genes.names.back(), {"1", start, start + 1}});
      }
    }
    peak_counts.cols = 2 * genes;
    gene_counts.cols = genes;
    for (Index cell = 0; cell < cells; ++cell) {
      const std::int32_t type = random.below(3);
      const double depth = std::exp(0.6 * random.normal() + 0.4 * type);
      types.codes.push_back(type);
      rows.push_back(cell);
      for (std::int32_t gene = 0; gene < genes; ++gene) {
        const double rate = gene % 2 == 0 ? 0.08 : 0.01;
        const bool first = add(random, peak_counts, 2 * gene,
                               depth * (gene < planted ? 0.04 + 0.3 * (type == 0) : rate));
        const bool second =
            add(random, peak_counts, 2 * gene + 1, depth * (gene < planted ? 0.08 : rate));
        add(random, gene_counts, gene,
            depth * rates[gene] * (gene < planted && (first || second) ? 3 : 1));
      }
      peak_counts.end_row();
      gene_counts.end_row();
    }
    atac.counts = &peak_source.emplace(peak_counts.view(), Axis::cells);
    rna.counts = &gene_source.emplace(gene_counts.view(), Axis::cells);
  }

  /// Draws a Poisson count, and says whether it is above 0.
  static bool add(Random& random, SparseMatrix& counts, std::int32_t feature, double mean) {
    float count = 0;
    for (double time = -std::log(random.uniform()); time < mean;
         time -= std::log(random.uniform())) {
      ++count;
    }
    if (count > 0) {
      counts.push(feature, count);
    }
    return count > 0;
  }

  SparseMatrix peak_counts;
  SparseMatrix gene_counts;
  std::optional<MemoryCounts> peak_source;
  std::optional<MemoryCounts> gene_source;
  AccessibilityData atac;
  ExpressionData rna;
  Factor types{{"A", "B", "C"}};
  std::vector<Region> regions;
  std::vector<Index> rows;
};

constexpr Index genes = 620;
constexpr Index planted = 20;

class MultiomeTest : public ::testing::Test {
 protected:
  static const Multiome& study() {
    static const Multiome multiome(genes, 1500, planted);
    return multiome;
  }
  const Context context_{{.device = "cpu"}};
};

TEST_F(MultiomeTest, ExpressionIsCalibratedWhereTheRankSumTestIsNot) {
  const EsnpExpression result =
      compare_expression(context_, study().regions, study().atac, study().rna, study().rows);
  double ours = 0;
  double published = 0;
  for (const PeakExpression& peak : std::span(result.peaks).subspan(2 * planted)) {
    ours += (peak.log_pval < std::log(0.05)) / (2.0 * (genes - planted));
    published += (peak.wilcoxon_pval < 0.05) / (2.0 * (genes - planted));
  }
  RecordProperty("null", std::to_string(ours) + " against " + std::to_string(published));
  EXPECT_LE(ours, 0.055);
  EXPECT_GE(ours, 0.02);
  EXPECT_GT(published, 0.25);
  for (Index gene = 0; gene < genes; ++gene) {
    EXPECT_EQ(result.genes[gene].fdr < 0.01, gene < planted) << gene;
  }
  EXPECT_NEAR(result.peaks[0].normalized_log_ratio, std::log(3), 0.2);
}

TEST_F(MultiomeTest, EnrichmentIsCalibratedThoughTypesDifferInDepth) {
  const std::vector<PeakEnrichment> result =
      find_enriched_types(context_, study().regions, study().atac, study().types);
  double false_share = 0;
  for (const PeakEnrichment& peak : std::span(result).subspan(2 * planted)) {
    for (const TypeEnrichment& type : peak.types) {
      false_share += (type.log_pval < std::log(0.05)) / (6.0 * (genes - planted));
    }
  }
  RecordProperty("null", std::to_string(false_share));
  EXPECT_LE(false_share, 0.055);
  EXPECT_GE(false_share, 0.02);
  for (Index gene = 0; gene < planted; ++gene) {
    EXPECT_GT(result[2 * gene].types[0].enrichment, 1.5);
    EXPECT_LT(result[2 * gene].types[0].fdr, 1e-6);
  }
}

TEST_F(MultiomeTest, GroupsAndRatiosMatchAWorkedCase) {
  // Cells 0 and 1 have only the first peak open, 2 only the second, 3 both, and 4 and 5 neither.
  const SparseMatrix open = {
      3, {0, 1, 2, 3, 5, 6, 7}, {0, 0, 1, 0, 1, 2, 2}, {1, 1, 1, 1, 1, 1, 1}};
  const SparseMatrix counts = {1, {0, 1, 2, 3, 4, 5, 6}, {0, 0, 0, 0, 0, 0}, {1, 3, 100, 5, 9, 7}};
  const MemoryCounts open_source(open.view(), Axis::cells);
  const MemoryCounts count_source(counts.view(), Axis::cells);
  const AccessibilityData atac = {&open_source,
                                  {study().atac.peaks.begin(), study().atac.peaks.begin() + 3}};
  const auto regions = std::span(study().regions).first(3);
  const std::vector<Index> reversed = {5, 4, 3, 2, 1, 0};

  const EsnpExpression result =
      compare_expression(context_, regions, atac, {&count_source, {.names = {"g0"}}}, reversed);
  ASSERT_EQ(result.genes.size(), 1);
  EXPECT_EQ(result.peaks[0].group.cells, 2);
  EXPECT_EQ(result.peaks[1].group.reference_cells, 2);
  EXPECT_NEAR(result.peaks[0].log_ratio, std::log(8.0 / 2), 1e-12);
  EXPECT_NEAR(result.peaks[0].wilcoxon_pval, 1.0 / 3, 1e-12);
  EXPECT_NEAR(result.genes[0].wilcoxon_pval, 2.0 / 3, 1e-12);
  EXPECT_EQ(result.genes[0].total_count, 25);

  const auto types =
      find_enriched_types(context_, regions, atac, {{"A", "B"}, {0, 0, 1, 1, 1, Factor::missing}});
  EXPECT_NEAR(types[0].types[0].enrichment, (3.0 / 4) / (1.0 / 3), 1e-12);
}

}  // namespace
}  // namespace cellwarp
