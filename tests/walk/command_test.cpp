#include <gmock/gmock.h>

#include <filesystem>

#include "cellwarp/walk_inputs.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using Words = std::vector<std::string>;

class RegionFiles : public ::testing::Test {
 protected:
  /// Each region as "name gene chromosome:start-end reference>alternative".
  Words read(const std::string& content) const {
    Words described;
    for (const Region& region : read_regions(context_, folder_.write("regions", content))) {
      described.push_back(region.name + " " + region.gene + " " + peak_name(region.interval) + " " +
                          region.reference_allele + ">" + region.alternative_allele);
    }
    return described;
  }

  const Context context_{{.device = "cpu"}};
  TemporaryFolder folder_;
};

TEST_F(RegionFiles, Bed) {
  EXPECT_THAT(
      read("track name=x\n#chrom\tstart\tend\tname\nchr1\t9\t10\tname\tA\nchr2\t1e+05\t100001\n"),
      ElementsAre("name A chr1:9-10 >", "chr2:100000-100001  chr2:100000-100001 >"));
}

TEST_F(RegionFiles, AScoreBeforeAStrandIsNoGene) {
  EXPECT_THAT(read("chr1\t9\t10\ta\t0\t+\nchr1\t19\t20\tb\t960\t-\n"),
              ElementsAre("a  chr1:9-10 >", "b  chr1:19-20 >"));
  EXPECT_THAT(context_.log().notices, ElementsAre(::testing::HasSubstr("names no genes")));
  EXPECT_THAT(read("chr1\t9\t10\ta\t960\n"), ElementsAre("a 960 chr1:9-10 >"));
  EXPECT_THAT(read("chr1\t9\t10\ta\t7157\t+\n"), ElementsAre("a 7157 chr1:9-10 >"));
}

TEST_F(RegionFiles, IntervalsThatCountFromOne) {
  EXPECT_THAT(read("chr1\t10\t10\ta\tA\n"), ElementsAre("a A chr1:9-10 >"));
  EXPECT_THAT(read("seqnames,start,end,width,name,symbol\nchr1,10,12,3,a,A\nchr1,10,12,2,b,B\n"),
              ElementsAre("a A chr1:9-12 >", "b B chr1:10-12 >"));
}

TEST_F(RegionFiles, NamesThatHoldTheirPlace) {
  EXPECT_THAT(read("variant,gene\n1-10-A-G,A\nchr1:10-60,B\n"),
              ElementsAre("1-10-A-G A 1:9-10 A>G", "chr1:10-60 B chr1:10-60 >"));
}

TEST_F(RegionFiles, VcfGivesARegionForEachAlleleAndGene) {
  EXPECT_THAT(read("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
                   "1\t10\trs1\tA\tG,T\t.\t.\tAF=0.1\n1\t20\t.\tAC\tA\t.\t.\tDB;GENE=X,Y\n"),
              ElementsAre("rs1  1:9-10 A>G", "rs1  1:9-10 A>T", "1:19-21 X 1:19-21 AC>A",
                          "1:19-21 Y 1:19-21 AC>A"));
}

TEST_F(RegionFiles, TablesOfVariantsSignalsAndGenes) {
  EXPECT_THAT(read("My eSNPs\n\nSNP;Gene;Chr;Position\r\nrs1;A;1;10\r\n"),
              ElementsAre("rs1 A 1:9-10 >"));
  EXPECT_THAT(read("variant_id,gene_id\nchr1_10_A_G_b38,A\n"),
              ElementsAre("chr1_10_A_G_b38 A chr1:9-10 A>G"));
  const std::string columns =
      "phenotype_id\tnum_var\tma_count\tvariant_id\tchrom\tpos\teffect_allele\tother_allele\tqval";
  EXPECT_THAT(read(columns + "\nA\t5\t7\tv1\t1\t10\tG\tA\t0.01\nB\t5\t7\tv2\t1\t20\tG\tA\t0."
                             "2\nC\t0\tNA\tNA\tNA\tNA\tNA\tNA\tNA\n"),
              ElementsAre("v1 A 1:9-10 A>G"));
  EXPECT_THAT(read(columns + "\trank\nA\t5\t7\tv1\t1\t10\tG\tA\tNA\t2\n"),
              ElementsAre("v1 A 1:9-10 A>G"));
}

TEST_F(RegionFiles, MarkersTakeTheNamesOfSeuratAndScanpy) {
  for (const std::string content :
       {"p_val,avg_log2FC,p_val_adj,cluster,gene\n0,1.5,0.5,T cell,CD3E\n",
        "group\tnames\tlogfoldchanges\tpvals_adj\nT cell\tCD3E\t1.5\t0.5\n"}) {
    EXPECT_THAT(read_markers(context_, folder_.write("markers", content)),
                ElementsAre(::testing::FieldsAre("CD3E", "T cell", 1.5, 0.5)));
  }
}

class WalkCommand : public ::testing::Test {
 protected:
  static void SetUpTestSuite() {
    study_.emplace();
    ASSERT_TRUE(succeeded(
        run_cellwarp({"simulate", "--cells", "50", "--donors", "60", "--genes", "200", "--variants",
                      "1000", "--atac-cells", "400", "--peaks", "2000", "--fragments", "300",
                      "--regions", "100", "--out", study_->path()})));
  }
  static void TearDownTestSuite() { study_.reset(); }

  Outcome walk(const Words& options,
               const std::string& markers = study_->path("markers.tsv")) const {
    Words arguments = {"walk",    study_->path("atac.h5ad"), "--markers", markers,
                       "--genes", study_->path("genes.gtf"), "--out",     folder_.path("out")};
    arguments.insert(arguments.end(), options.begin(), options.end());
    return run_cellwarp(arguments);
  }

  static inline std::optional<TemporaryFolder> study_;
  TemporaryFolder folder_;
};

TEST_F(WalkCommand, LabelsASimulatedStudyAndRecordsItsChoices) {
  ASSERT_TRUE(succeeded(
      walk({"--tree", study_->path("tree.nwk"), "--regions", study_->path("regions.bed")})));
  const Tsv truth(study_->path("truth/regions.tsv"));
  const Tsv regions(folder_.path("out/regions.tsv"));
  Index right = 0;
  for (Index row = 0; row < truth.rows(); ++row) {
    right += regions.text(row, "label") == truth.text(row, "label") ? 1 : 0;
  }
  EXPECT_GE(right, 85);
  const std::string record = read_text(folder_.path("out/run.json"));
  for (const char* word : {"\"graph\": \"jaccard\"", "\"diffusion\"", "\"regions\""}) {
    EXPECT_THAT(record, ::testing::HasSubstr(word));
  }
}

TEST_F(WalkCommand, TakesTheEgenesOfEqtlAsTheyAre) {
  ASSERT_TRUE(
      succeeded(run_cellwarp({"eqtl", "--genotypes", study_->path("genotypes.vcf.gz"),
                              "--phenotypes", study_->path("phenotypes.bed.gz"), "--covariates",
                              study_->path("covariates.tsv"), "--mode", "independent", "--window",
                              "10000", "--permutations", "200", "--out", folder_.path("eqtl")})));
  const std::vector<double> qvals = Tsv(folder_.path("eqtl/genes.tsv")).numbers("qval");
  ASSERT_TRUE(succeeded(walk({"--regions", folder_.path("eqtl/genes.tsv")})));
  EXPECT_EQ(Tsv(folder_.path("out/regions.tsv")).rows(),
            std::ranges::count_if(qvals, [](double q) { return q <= 0.05; }));
  ASSERT_TRUE(succeeded(walk({"--regions", folder_.path("eqtl/signals.tsv")})));
  EXPECT_EQ(Tsv(folder_.path("out/regions.tsv")).texts("region"),
            Tsv(folder_.path("eqtl/signals.tsv")).texts("variant_id"));
}

TEST_F(WalkCommand, WritesAnInferredTreeThatItCanRead) {
  ASSERT_TRUE(succeeded(walk({"--graph", "knn", "--write-graph"})));
  EXPECT_GT(Tsv(folder_.path("out/cell_graph.tsv.gz")).rows(), 400 * 15);
  ASSERT_TRUE(succeeded(walk(
      {"--tree", folder_.write("tree.nwk", read_text(folder_.path("out/inferred_tree.nwk")))})));
  EXPECT_EQ(Tsv(folder_.path("out/nodes.tsv")).rows(), 11);
}

TEST_F(WalkCommand, RefusesBadInputByNameAndLeavesNoResult) {
  const auto file = [&](const std::string& content) { return folder_.write("bad.txt", content); };
  EXPECT_TRUE(refused(walk({"--regions", file("scaffold9\t1\t2\n")}),
                      {"bad.txt", "share no chromosome", "scaffold9"}));
  EXPECT_TRUE(refused(walk({"--regions", file("chrom\tpos\n1\t0\n")}), {"bad.txt", "line 2"}));
  EXPECT_TRUE(refused(walk({"--regions", file("variant\tgene\nrs1\tA\n")}),
                      {"bad.txt", "rs1", "chrom and pos"}));
  EXPECT_TRUE(refused(walk({"--tree", file("(x,y);")}), {"bad.txt", "no leaf", "markers.tsv"}));
  EXPECT_TRUE(refused(walk({}, file("gene\tlabel\tlogfc\nCD3E\tT\t1\n")),
                      {"bad.txt", "genes.gtf", "CD3E"}));
  EXPECT_TRUE(
      refused(walk({}, file("gene\tlabel\tlogfc\ngene001\tT\tNA\n")), {"bad.txt", "line 2"}));
  EXPECT_TRUE(refused(walk({"--ineligible", "nobody"}), {"nobody"}));
  EXPECT_TRUE(refused(walk({"--label-weight", "-1"}), {"label weight"}));
  EXPECT_TRUE(refused(walk({"--label-weight", "1,2"}), {"--label-weight", "2 values"}));
  EXPECT_FALSE(std::filesystem::exists(folder_.path("out")));
}

}  // namespace
}  // namespace cellwarp::test
