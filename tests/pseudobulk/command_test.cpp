#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <set>
#include <span>

#include "support/command_line.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using Names = std::vector<std::string>;

Outcome run_pseudobulk(const std::string& counts, const std::string& genes, const std::string& out,
                       Names more = {}) {
  more.insert(more.begin(), {"pseudobulk", counts, "--donor", "donor", "--cell-type", "cell_type",
                             "--genes", genes, "--out", out});
  return run_cellwarp(more);
}

class PseudobulkCommand : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(succeeded(run_cellwarp({"simulate", "--rna", "--eqtl", "--cells", "1500", "--genes",
                                        "200", "--donors", "20", "--cell-types", "2", "--variants",
                                        "2000", "--out", folder.path("study")})));
  }

  Outcome run(const std::string& out, const Names& more = {}) const {
    return run_pseudobulk(folder.path("study/rna.h5ad"), folder.path("study/genes.gtf"),
                          folder.path(out), more);
  }

  const TemporaryFolder folder;
};

TEST_F(PseudobulkCommand, WritesTheSameBytesForAnyThreadCount) {
  ASSERT_TRUE(succeeded(run("one", {"--threads", "1"})));
  ASSERT_TRUE(succeeded(run("three", {"--threads", "3", "--memory", "200M"})));
  for (const std::string name :
       {"counts.tsv.gz", "samples.tsv", "type2/phenotypes.bed.gz", "type2/covariates.tsv"}) {
    EXPECT_TRUE(read_bytes(folder.path("one/" + name)) == read_bytes(folder.path("three/" + name)))
        << name;
  }
}

TEST_F(PseudobulkCommand, JoinsCovariatesByDonorName) {
  std::string table = "donor,dose\nstranger,1\ndonor20,NA\n";
  for (int donor = 19; donor >= 2; --donor) {
    table += fmt::format("donor{:02},{}\n", donor, donor);
  }
  ASSERT_TRUE(succeeded(
      run("out", {"--covariates", folder.write("table", table), "--expression-pcs", "0",
                  "--donor-covariate", "sex", "--genotypes", folder.path("study/genotypes.bed"),
                  "--genotype-pcs", "1", "--only-cell-type", "type1"})));
  const Tsv covariates(folder.path("out/type1/covariates.tsv"));
  EXPECT_THAT(covariates.texts("id"), ElementsAre("dose", "sex=M", "genotype_PC1"));
  EXPECT_EQ(covariates.header().size(), 1U + 18U);
  EXPECT_EQ(covariates.number(0, "donor07"), 7);
  EXPECT_FALSE(std::filesystem::exists(folder.path("out/type2")));
}

TEST_F(PseudobulkCommand, AFormulaReadsTheTableAndTheCells) {
  std::string table = "donor,dose,batch,unused\n";
  for (int donor = 1; donor <= 20; ++donor) {
    table += fmt::format("donor{:02},{},{},NA\n", donor, donor, donor % 3 * 5);
  }
  const Names common = {"--covariates", folder.write("table", table), "--expression-pcs", "0"};
  const auto with = [&](Names more) {
    more.append_range(common);
    return run("out", more);
  };
  ASSERT_TRUE(
      succeeded(with({"--formula", "~ log(dose) + sex + factor(batch) + I(2 * log(dose))"})));
  const Tsv covariates(folder.path("out/type1/covariates.tsv"));
  EXPECT_THAT(covariates.texts("id"),
              ElementsAre("log(dose)", "sexM", "factor(batch)5", "factor(batch)10"));
  EXPECT_NEAR(covariates.number(0, "donor07"), std::log(7), 1e-6);
  EXPECT_EQ(covariates.number(2, "donor07"), 1);

  EXPECT_TRUE(refused(with({"--formula", "~ dose + (1|batch)"}), {"(1|batch)", "factor("}));
  EXPECT_TRUE(refused(with({"--formula", "~ dosse"}), {"'dosse'", "'dose'"}));
  EXPECT_TRUE(refused(with({"--formula", "~ cell_type"}), {"one value for each donor"}));
  EXPECT_TRUE(refused(with({}), {"'unused'", "no value"}));
}

TEST_F(PseudobulkCommand, NumberedBatchesOfATableCanBeCategories) {
  std::string table = "donor,batch,dose,twice\n";
  for (int donor = 1; donor <= 20; ++donor) {
    table += fmt::format("donor{:02},{},{},{}\n", donor, donor % 3 * 5, donor, 2 * donor);
  }
  const Outcome outcome = run("out", {"--covariates", folder.write("table", table), "--categorical",
                                      "batch", "--expression-pcs", "0"});
  EXPECT_THAT(outcome.err, ::testing::HasSubstr("numeric covariates: 'dose', 'twice'"));
  EXPECT_THAT(outcome.err, ::testing::HasSubstr("collinear: 'twice'"));
  EXPECT_THAT(Tsv(folder.path("out/type1/covariates.tsv")).texts("id"),
              ElementsAre("batch=5", "batch=10", "dose"));
}

TEST_F(PseudobulkCommand, KeepsOddCellTypesInsideTheOutputFolder) {
  const Names types = {"../x", "CD4/CD8", "CD4_CD8", "cd4_cd8", "run.json"};
  std::string table = "cell\tcell_type\n";
  for (int cell = 1; cell <= 1500; ++cell) {
    table += fmt::format("cell{:04}\t{}\n", cell, types[cell % types.size()]);
  }
  ASSERT_TRUE(succeeded(run("out", {"--obs", folder.write("obs", table), "--min-cells", "1"})));
  const Names folders = Tsv(folder.path("out/samples.tsv")).texts("folder");
  const std::set<std::string> distinct(folders.begin(), folders.end());
  EXPECT_EQ(distinct.size(), types.size());
  for (const std::string& name : distinct) {
    EXPECT_EQ(name.find('/'), std::string::npos);
    EXPECT_TRUE(std::filesystem::exists(folder.path("out/" + name + "/phenotypes.bed.gz"))) << name;
  }
}

TEST_F(PseudobulkCommand, RefusesBadInputAndWritesNothing) {
  EXPECT_TRUE(
      refused(run("out", {"--donor-covariate", "cell_type"}), {"one value for each donor"}));
  EXPECT_TRUE(refused(run("out", {"--donors", folder.write("list", "DONOR01\n")}),
                      {"share no donor", "letter case"}));
  EXPECT_TRUE(refused(run("out", {"--only-cell-type", "NK"}), {"'NK'", "'type1', 'type2'"}));
  const std::string ages =
      folder.write("ages", "cell,age\ncell0001,30\ncell0002,41\ncell0003,52 y\n");
  EXPECT_TRUE(refused(run("out", {"--obs", ages, "--donor-covariate", "age"}),
                      {"'52 y'", "--categorical"}));
  const std::string new_build = folder.write("a.vcf", "##contig=<ID=chr1,length=248956422>\n");
  const std::string old_build = folder.write("a.gtf", "#!genome-build GRCh37.p13\n");
  EXPECT_TRUE(refused(run_pseudobulk(folder.path("study/rna.h5ad"), old_build, folder.path("out"),
                                     {"--genotypes", new_build}),
                      {"GRCh37", "GRCh38"}));
  EXPECT_FALSE(std::filesystem::exists(folder.path("out")));
}

TEST_F(PseudobulkCommand, KeepsTheSumsWhenACellTypeIsTooSmall) {
  EXPECT_THAT(run("out", {"--min-cells", "1000"}).err, ::testing::HasSubstr("type1 is skipped"));
  EXPECT_EQ(Tsv(folder.path("out/counts.tsv.gz")).rows(), 200);
  EXPECT_THAT(Tsv(folder.path("out/samples.tsv")).texts("kept"), ::testing::Each("0"));
}

/// Genes and donors are matched by name.
void expect_matrix_near(const std::string& bed_path, const std::string& expected_path) {
  const Tsv bed(bed_path);
  const Tsv expected(expected_path);
  ASSERT_EQ(bed.rows(), expected.rows());
  ASSERT_EQ(bed.header().size() - 4, expected.header().size() - 1);
  for (Index i = 0; i < bed.rows(); ++i) {
    const Index row = expected.find(bed.text(i, "phenotype_id"));
    for (const std::string& donor : std::span(expected.header()).subspan(1)) {
      const double value = expected.number(row, donor);
      ASSERT_NEAR(bed.number(i, donor), value, 1e-6 * std::max(1.0, std::abs(value)));
    }
  }
}

void expect_samples_as_edger(const Tsv& samples, const Tsv& expected) {
  ASSERT_EQ(samples.rows(), expected.rows());
  for (const char* column : {"cell_type", "donor", "n_cells", "lib_size", "kept"}) {
    EXPECT_TRUE(samples.texts(column) == expected.texts(column)) << column;
  }
  for (Index i = 0; i < samples.rows(); ++i) {
    if (expected.text(i, "kept") == "1") {
      ASSERT_NEAR(samples.number(i, "tmm"), expected.number(i, "tmm"), 1e-13);
    }
  }
}

using PseudobulkReference = DeviceTest;

TEST_P(PseudobulkReference, MatchesEdgeRAndR) {
  SKIP_WITHOUT_REFERENCE();
  const TemporaryFolder folder;
  const auto expected = [](const std::string& name) {
    return reference_file("eqtl/cells/expected/" + name);
  };
  ASSERT_TRUE(succeeded(run_pseudobulk(
      reference_file("eqtl/cells/cells.h5ad"),
      reference_file(emulated() ? "eqtl/cells/genes.bed" : "eqtl/cells/genes.gtf"), folder.path(),
      {"--genotypes", reference_file("eqtl/geuvadis/genotypes.vcf.gz"), "--expression-pcs", "5",
       "--all-scales", "--device", device()})));
  const auto after_corner = [](const std::string& path) {
    return read_text(path).substr(read_text(path).find('\t'));
  };
  EXPECT_TRUE(after_corner(folder.path("counts.tsv.gz")) ==
              after_corner(expected("counts.tsv.gz")));
  expect_samples_as_edger(Tsv(folder.path("samples.tsv")), Tsv(expected("samples.tsv")));
  expect_matrix_near(folder.path("B/log2cpm.bed.gz"), expected("B.log2cpm.tsv.gz"));
  expect_matrix_near(folder.path("B/phenotypes.bed.gz"), expected("B.int.tsv.gz"));

  const Tsv covariates(folder.path("B/covariates.tsv"));
  const Tsv scores(expected("B.pcs.tsv"));
  for (Index k = 0; k < 5; ++k) {
    const double sign =
        std::copysign(1, covariates.number(k, scores.row(0)[0]) * scores.number(0, k + 1));
    for (Index i = 0; i < scores.rows(); ++i) {
      ASSERT_NEAR(sign * covariates.number(k, scores.row(i)[0]), scores.number(i, k + 1), 1e-6);
    }
  }
}

INSTANTIATE_ON_ALL_DEVICES(PseudobulkReference);

}  // namespace
}  // namespace cellwarp::test
