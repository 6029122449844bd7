// Each command on a walk's results that are small enough to work out by hand.

#include <gmock/gmock.h>

#include <cmath>

#include "cellwarp/esnp.hpp"
#include "core/random_matrix.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using Words = std::vector<std::string>;

/// The tree is ((A,B)AB,C)Root. Gene g1 has eSNPs in A and C, g2 in A and AB, and g3 in A and C.
class EsnpCommands : public ::testing::Test {
 protected:
  void SetUp() override {
    walk_.write("nodes.tsv",
                "node\tparent\tleaf\tset\nA\tAB\t1\ts\nB\tAB\t1\ts\nC\tRoot\t1\ts\nAB\tRoot\t0\ts\n"
                "Root\tNA\t0\ts\n");
    walk_.write("genes.tsv",
                "gene\tdivergent\tdivergent_published\ng1\t1\t0\ng2\t0\t1\ng3\t1\t0\n");
    walk_.write("regions.tsv",
                "region\tgene\tlabel\ttree_top\tchrom\tstart\tend\tref\talt\n"
                "r1\tg1\tA\tA\t1\t10\t11\tA\tC\nr2\tg1\tC\tBroad\t1\t30\t31\tT\tG\n"
                "r3\tg2\tA\tB\t1\t50\t51\tNA\tNA\nr4\tg2\tAB\tC\t1\t60\t61\tNA\tNA\n"
                "r5\tg3\tA\tA\t1\t10\t11\tA\tC\nr6\tg3\tC\tA\t1\t30\t31\tT\tG\nr7\tg3\tNA\tNA\t1\t9"
                "0\t91\tNA\tNA\n");
    walk_.write("region_z.tsv.gz",
                "region\tA\tB\tC\tAB\tRoot\nr1\t3\t0\t0\t1\t0\nr2\t0\t0\t3\t0\t1\nr3\t2\t1\t0\t1\t0"
                "\nr4\t1\t1\t0\t1\t0\n"
                "r5\t3\t0\t0\t1\t0\nr6\t0\t0\t3\t0\t1\nr7\tNA\tNA\tNA\tNA\tNA\n");
    rna_ = folder_.write("rna.tsv",
                         "cell\tg1\tg2\tFos\tJUN\tSOX2\nc1\t1\t2\t1\t0\t0\nc2\t1\t0\t0\t2\t1\n");
    cells_ = folder_.write("cells.tsv", "cell\ttype\nc1\tA\nc2\tC\n");
  }

  Outcome run(Words arguments) const {
    arguments.insert(arguments.end(), {"--walk", walk_.path(), "--out", folder_.path("out")});
    return run_cellwarp(arguments);
  }
  Tsv result(const std::string& file) const { return Tsv(folder_.path("out/" + file)); }

  TemporaryFolder walk_;
  TemporaryFolder folder_;
  std::string rna_;
  std::string cells_;
};

TEST_F(EsnpCommands, Upset) {
  ASSERT_TRUE(succeeded(run({"esnp-upset"})));
  EXPECT_THAT(result("upset_genes.tsv").row(0), ElementsAre("A,C", "2", "2"));
  EXPECT_EQ(result("upset_regions_z2.tsv").rows(), 0);
  EXPECT_THAT(result("upset_regions_z1.tsv").texts("labels"), ElementsAre("A", "C"));
  ASSERT_TRUE(succeeded(run({"esnp-upset", "--published", "--divergent-only"})));
  EXPECT_THAT(result("upset_genes.tsv").row(0), ElementsAre("B,C", "2", "1"));
}

TEST_F(EsnpCommands, Overlap) {
  const std::string sets = folder_.write(
      "sets.bed", "chr1\t0\t20\tX\nchr1\t5\t11\tX\nchr1\t30\t55\tY\nchr1\t50\t60\tX\n");
  ASSERT_TRUE(succeeded(run({"esnp-overlap", "--sets", sets})));
  EXPECT_THAT(result("overlap_regions.tsv").texts("set_label"),
              ElementsAre("X", "Y", "NA", "NA", "X", "Y", "NA"));
  EXPECT_THAT(result("overlap_counts.tsv").row(0), ElementsAre("A", "3", "1", "0"));
  EXPECT_THAT(result("overlap_genes.tsv").texts("n_set_labels"), ElementsAre("2", "0", "2"));
  EXPECT_TRUE(refused(run({"esnp-overlap", "--sets", folder_.write("sets.bed", "2\t0\t5\tX\n")}),
                      {"sets.bed", "no chromosome"}));
}

TEST_F(EsnpCommands, Entropy) {
  ASSERT_TRUE(succeeded(run({"esnp-entropy", rna_, "--obs", cells_, "--cell-type", "type"})));
  const Tsv genes = result("entropy.tsv");
  EXPECT_THAT(genes.texts("gene"), ElementsAre("g1", "g2"));
  EXPECT_NEAR(genes.number(0, "entropy"), std::log(2), 1e-6);
  EXPECT_EQ(genes.number(1, "entropy"), 0);
  EXPECT_NEAR(genes.number(0, "published_entropy"), -2 * 0.250001 * std::log(0.250001), 1e-6);
  EXPECT_THAT(result("entropy_groups.tsv").texts("genes"),
              ElementsAre("0", "0", "2", "0", "0", "0"));
}

TEST_F(EsnpCommands, ExpressionAndEnrichment) {
  const std::string atac = folder_.write(
      "atac.tsv", "cell\tchr1:0-20\tchr1:25-40\tchr1:100-200\nc2\t0\t0\t1\nc1\t1\t0\t1\n");
  ASSERT_TRUE(succeeded(run({"esnp-enrichment", atac, "--obs", cells_, "--cell-type", "type"})));
  EXPECT_THAT(result("enrichment.tsv").row(0),
              ElementsAre("g1", "chr1:0-20", "r1", "A", "1", "0", "2", "1", "0", "1"));
  ASSERT_TRUE(succeeded(run({"esnp-expression", atac, "--expression", rna_})));
  EXPECT_THAT(result("expression_peaks.tsv").texts("log_ratio"), ElementsAre("0", "NA"));
}

TEST_F(EsnpCommands, Alleles) {
  const std::string ratios =
      folder_.write("ratios.csv",
                    "variant,ref,alt,control\nr1,1,2,\nr2,4,1,\nr3,1,3,\nr4,1,2,\nr5,1,1.1,\n"
                    "n1,1,,negative\nn2,1,,negative\nn3,3,,negative\np1,16,,Positive\n");
  ASSERT_TRUE(succeeded(run({"esnp-alleles", "--ratios", ratios})));
  const Tsv variants = result("allele_variants.tsv");
  EXPECT_THAT(variants.texts("rank"), ElementsAre("2", "1", "1", "2", "1"));
  EXPECT_THAT(variants.texts("activity_pval"), ElementsAre("1", "0.5", "1", "1", "1"));
  EXPECT_NEAR(variants.number(1, "relative_activity"), 0.5, 1e-6);
  EXPECT_THAT(result("allele_genes.tsv").texts("functional"), ElementsAre("1", "1", "0"));
  EXPECT_THAT(result("allele_genes.tsv").texts("divergent_second"), ElementsAre("1", "0", "0"));
  EXPECT_EQ(result("allele_controls.tsv").rows(), 3);
  EXPECT_TRUE(refused(
      run({"esnp-alleles", "--ratios", folder_.write("logs.csv", "variant,ref,alt\nr1,-1,2\n")}),
      {"logs.csv", "line 2", "logarithms"}));
}

TEST_F(EsnpCommands, MotifsAreFoundOnBothStrandsAndFilteredByExpression) {
  const auto jaspar = [](const std::string& name, const std::string& word) {
    std::string text = ">" + name + " " + name + "\n";
    for (const char base : {'A', 'C', 'G', 'T'}) {
      for (const char letter : word) {
        text += letter == base ? "20 " : "0 ";
      }
      text += "\n";
    }
    return text;
  };
  // r1 breaks TGACTCAG. r2 makes CCTTGGTC, which is GACCAAGG on the other strand.
  const std::string genome =
      folder_.write("genome.fa", ">1\nGGGGGGGGTGACTCAGGGGGGGGGGGCCTTTGTCGGGGGG\n");
  const std::string motifs =
      folder_.write("motifs.txt", jaspar("FOS", "TGACTCAG") + jaspar("FOS::JUN", "TGACTCAG") +
                                      jaspar("SOX2", "GACCAAGG"));
  ASSERT_TRUE(succeeded(run({"esnp-motifs", "--fasta", genome, "--motifs", motifs, "--expression",
                             rna_, "--obs", cells_, "--cell-type", "type"})));
  EXPECT_THAT(result("disruptions.tsv").texts("effect"),
              ElementsAre("loss", "loss", "gain", "loss", "loss", "gain"));
  EXPECT_THAT(result("factor_triples.tsv").texts("factor"),
              ElementsAre("FOS", "SOX2", "FOS", "SOX2"));
  EXPECT_THAT(result("factor_counts.tsv").row(0), ElementsAre("FOS", "A", "2"));
  EXPECT_THAT(result("factor_pairs.tsv").row(0), ElementsAre("FOS", "SOX2", "2", "2"));

  ASSERT_TRUE(
      succeeded(run({"esnp-motifs", "--disruptions",
                     folder_.write("hits.tsv", "SNP_id\tgeneSymbol\nr1\tX\nr2\tY\nr5\tX\n")})));
  EXPECT_THAT(result("factor_triples.tsv").texts("gene"), ElementsAre("g1", "g1"));
}

TEST_F(EsnpCommands, Distances) {
  const std::string points =
      folder_.write("umap.tsv", "region\tx\ty\nr1\t0\t0\nr2\t3\t4\nr3\t0\t1\n");
  ASSERT_TRUE(succeeded(run({"esnp-distances", "--coordinates", points, "--min-spread", "6"})));
  const Tsv spaces = result("distances.tsv");
  EXPECT_THAT(spaces.texts("same_gene_pairs"), ElementsAre("3", "1"));
  EXPECT_THAT(spaces.texts("same_label_pairs"), ElementsAre("2", "1"));
  EXPECT_NEAR(spaces.number(0, "same_gene_median"), std::sqrt(6), 1e-6);
  EXPECT_EQ(spaces.number(1, "same_gene_median"), 5);
  EXPECT_THAT(result("distance_genes.tsv").texts("max_l1"), ElementsAre("7", "0", "0"));
  EXPECT_THAT(result("distance_genes.tsv").texts("divergent"), ElementsAre("1", "0", "0"));
}

TEST(DistanceTest, KeepsItsLevelWhereTheRankSumTestDoesNotAndFindsPlantedClusters) {
  constexpr Index rounds = 200;
  const Context context({.device = "cpu", .threads = 1});
  LabelledRegions esnps;
  for (NodeId i = 0; i < 60; ++i) {
    esnps.regions.push_back({.gene = std::to_string(i / 10)});
    esnps.labels.push_back(i < 10 ? 0 : broad_label);
  }
  double ours = 0;
  double published = 0;
  for (Index round = 0; round < rounds; ++round) {
    const DistanceComparison null = compare_distances(
        context, esnps, random_normal_matrix<double>(60, 8, Random(round)), {.permutations = 99});
    ours += (null.pval <= 0.05) / double{rounds};
    published += (null.wilcoxon_pval <= 0.05) / double{rounds};
  }
  RecordProperty("null", std::to_string(ours) + " against " + std::to_string(published));
  EXPECT_LE(ours, 0.05 + 2 * std::sqrt(0.05 * 0.95 / rounds));
  EXPECT_GT(published, 0.2);

  Matrix<double> clustered = random_normal_matrix<double>(60, 8, Random(1));
  for (NodeId i = 0; i < 60; ++i) {
    esnps.labels[i] = i % 4;
    clustered(i, i % 4) += 4;
  }
  EXPECT_EQ(compare_distances(context, esnps, clustered).pval, 0.001);
}

}  // namespace
}  // namespace cellwarp::test
