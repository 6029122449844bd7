#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <iterator>
#include <span>
#include <sstream>

#include "support/command_line.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using Arguments = std::vector<std::string>;

/// A small simulated study, made once.
std::string study_file(const std::string& name) {
  static const TemporaryFolder folder;
  static const Outcome made =
      run_cellwarp({"simulate", "--rna", "--eqtl", "--donors", "90", "--cells", "9000",
                    "--cell-types", "3", "--genes", "60", "--density", "0.5", "--variants", "900",
                    "--eqtl-share", "0.3", "--out", folder.path()});
  EXPECT_TRUE(succeeded(made));
  return folder.path(name);
}

Outcome run_eqtl(const TemporaryFolder& folder, Arguments arguments) {
  arguments.insert(arguments.begin(), {"eqtl", "--genotypes", study_file("genotypes.vcf.gz"),
                                       "--out", folder.path("out")});
  return run_cellwarp(arguments);
}

Arguments with_phenotypes(Arguments arguments) {
  arguments.insert(arguments.end(), {"--phenotypes", study_file("phenotypes.bed.gz"),
                                     "--covariates", study_file("covariates.tsv")});
  return arguments;
}

Arguments with_cells(Arguments arguments) {
  arguments.insert(arguments.end(),
                   {"--cells", study_file("rna.h5ad"), "--donor", "donor", "--cell-type",
                    "cell_type", "--genes", study_file("genes.gtf")});
  return arguments;
}

class EqtlOnDevice : public DeviceTest {};

TEST_P(EqtlOnDevice, TheWholeCommandAgreesWithTheCpu) {
  const TemporaryFolder ours;
  const TemporaryFolder on_cpu;
  const std::string phenotypes = read_text(study_file("phenotypes.bed.gz"));
  std::size_t end = 0;
  for (int line = 0; line < 5; ++line) {
    end = phenotypes.find('\n', end) + 1;
  }
  Arguments arguments = {"--phenotypes",   ours.write("four.bed", phenotypes.substr(0, end)),
                         "--permutations", "128",
                         "--window",       "20000"};
  ASSERT_TRUE(succeeded(run_eqtl(on_cpu, arguments)));
  arguments.insert(arguments.end(), {"--device", device()});
  ASSERT_TRUE(succeeded(run_eqtl(ours, arguments)));
  const Tsv found(ours.path("out/genes.tsv"));
  const Tsv expected(on_cpu.path("out/genes.tsv"));
  ASSERT_EQ(found.rows(), 4);
  EXPECT_EQ(found.texts("variant_id"), expected.texts("variant_id"));
  for (Index row = 0; row < found.rows(); ++row) {
    EXPECT_NEAR(found.number(row, "pval_beta") / expected.number(row, "pval_beta"), 1, 1e-3);
  }
}

INSTANTIATE_ON_ALL_DEVICES(EqtlOnDevice);

TEST(EqtlCommand, EGenesAreThePlantedOnes) {
  const TemporaryFolder folder;
  ASSERT_TRUE(succeeded(run_eqtl(folder, with_phenotypes({"--permutations", "500"}))));
  const Tsv genes(folder.path("out/genes.tsv"));
  const Tsv truth(study_file("truth/genes.tsv"));
  Index true_calls = 0;
  Index false_calls = 0;
  for (Index row = 0; row < genes.rows(); ++row) {
    const bool is_planted =
        truth.text(truth.find(genes.text(row, "phenotype_id")), "variant") != "NA";
    (is_planted ? true_calls : false_calls) += genes.text(row, "egene") == "1" ? 1 : 0;
    EXPECT_LT(genes.number(row, "ci_low"), genes.number(row, "slope"));
    EXPECT_NEAR(genes.number(row, "log10_pval"), std::log10(genes.number(row, "pval_beta")), 1e-5);
  }
  EXPECT_GE(true_calls, 8);
  EXPECT_LE(false_calls, 2);
}

TEST(EqtlCommand, PairsAreTheSameBytesForAnyThreadsAndCompression) {
  const TemporaryFolder one;
  const TemporaryFolder three;
  ASSERT_TRUE(succeeded(
      run_eqtl(one, with_phenotypes({"--mode", "nominal", "--threads", "1", "--no-compress"}))));
  ASSERT_TRUE(succeeded(run_eqtl(three, with_phenotypes({"--mode", "nominal", "--threads", "3"}))));
  EXPECT_TRUE(read_bytes(one.path("out/pairs.tsv")) == read_text(three.path("out/pairs.tsv.gz")));
  const Tsv pairs(one.path("out/pairs.tsv"));
  EXPECT_GT(pairs.rows(), 10'000);
  EXPECT_THAT(pairs.header(),
              IsSupersetOf({"chrom", "pos", "effect_allele", "other_allele", "log10_pval"}));
}

TEST(EqtlCommand, EveryModeGivesIntervalsAndTheScale) {
  struct Case {
    Arguments arguments;
    std::string file;
    std::string slope;
    std::string term;
  };
  const std::string variable = study_file("covariates.tsv");
  const std::vector<Case> cases = {
      {{"--mode", "nominal", "--intervals", "--window", "9000"}, "pairs.tsv.gz", "slope"},
      {{"--mode", "susie", "--acat"}, "signals.tsv", "slope"},
      {{"--mode", "trans", "--pval-threshold", "0.001", "--trans-distance", "0"},
       "pairs.tsv.gz",
       "b"},
      {{"--mode", "interaction", "--interaction", variable, "--window", "9000", "--intervals"},
       "pairs.tsv.gz",
       "b_g",
       "_g"},
      {{"--mode", "interaction", "--interaction", variable, "--window", "9000"},
       "genes.tsv",
       "b_g",
       "_g"}};
  for (const auto& [arguments, file, slope, term] : cases) {
    const TemporaryFolder folder;
    ASSERT_TRUE(succeeded(run_eqtl(folder, with_phenotypes(arguments))));
    const Tsv table(folder.path("out/" + file));
    const double se = table.number(0, slope + "_se");
    // The t quantile is between 1.98 and 2.00 from 60 to 90 degrees of freedom.
    EXPECT_NEAR((table.number(0, "ci_high" + term) - table.number(0, slope)) / se, 1.993, 0.008);
    EXPECT_NEAR((table.number(0, slope) - table.number(0, "ci_low" + term)) / se, 1.993, 0.008);
    EXPECT_EQ(table.text(0, "slope_scale"), "phenotype");
  }
}

TEST(EqtlCommand, CellsGiveWhatPseudobulkAndThenEqtlGive) {
  const TemporaryFolder direct;
  const TemporaryFolder stepwise;
  ASSERT_TRUE(
      succeeded(run_eqtl(direct, with_cells({"--expression-pcs", "2", "--permutations", "200"}))));
  ASSERT_TRUE(succeeded(run_cellwarp(
      {"pseudobulk", study_file("rna.h5ad"), "--donor", "donor", "--cell-type", "cell_type",
       "--genes", study_file("genes.gtf"), "--expression-pcs", "2", "--out", stepwise.path()})));
  const Tsv differences(direct.path("out/differences.tsv"));
  ASSERT_GT(differences.rows(), 0);
  const std::string type = differences.text(0, "lead_cell_type");
  ASSERT_TRUE(succeeded(run_eqtl(
      stepwise, {"--phenotypes", stepwise.path(type + "/phenotypes.bed.gz"), "--covariates",
                 stepwise.path(type + "/covariates.tsv"), "--permutations", "200"})));
  const Tsv found(direct.path("out/" + type + "/genes.tsv"));
  const Tsv expected(stepwise.path("out/genes.tsv"));
  ASSERT_EQ(found.texts("variant_id"), expected.texts("variant_id"));
  EXPECT_EQ(found.text(0, "slope_scale"), "inverse_normal");
  for (Index row = 0; row < found.rows(); ++row) {
    EXPECT_NEAR(found.number(row, "pval_beta") / expected.number(row, "pval_beta"), 1, 1e-3);
  }
}

TEST(EqtlCommand, AFormulaGivesWhatItsColumnsGive) {
  const Tsv donors(study_file("donors.tsv"));
  std::string table = "donor,age,square\n";
  for (Index row = 0; row < donors.rows(); ++row) {
    const double age = donors.number(row, "age");
    table += fmt::format("{},{},{}\n", donors.row(row)[0], age, age * age);
  }
  const TemporaryFolder by_formula;
  const TemporaryFolder by_table;
  const std::string phenotypes = study_file("phenotypes.bed.gz");
  ASSERT_TRUE(
      succeeded(run_eqtl(by_formula, {"--phenotypes", phenotypes, "--acat", "--covariates",
                                      study_file("donors.tsv"), "--formula", "~ age + I(age^2)"})));
  ASSERT_TRUE(succeeded(run_eqtl(by_table, {"--phenotypes", phenotypes, "--acat", "--covariates",
                                            by_table.write("table.csv", table)})));
  EXPECT_EQ(read_bytes(by_formula.path("out/genes.tsv")),
            read_bytes(by_table.path("out/genes.tsv")));
}

TEST(EqtlCommand, RanksMakeAnyIncreasingTransformIrrelevant) {
  const Tsv given(study_file("phenotypes.bed.gz"));
  std::string bed = fmt::format("{}", fmt::join(given.header(), "\t"));
  for (Index row = 0; row < given.rows(); ++row) {
    bed += fmt::format("\n{}", fmt::join(std::span(given.row(row)).first(4), "\t"));
    for (Index column = 4; column < std::ssize(given.header()); ++column) {
      bed += fmt::format("\t{}", std::exp(given.number(row, column)));
    }
  }
  const TemporaryFolder plain;
  const TemporaryFolder skewed;
  ASSERT_TRUE(succeeded(run_eqtl(
      plain, {"--phenotypes", study_file("phenotypes.bed.gz"), "--inverse-normal", "--acat"})));
  ASSERT_TRUE(succeeded(run_eqtl(
      skewed, {"--phenotypes", skewed.write("skewed.bed", bed), "--inverse-normal", "--acat"})));
  EXPECT_EQ(read_bytes(plain.path("out/genes.tsv")), read_bytes(skewed.path("out/genes.tsv")));
  EXPECT_EQ(Tsv(plain.path("out/genes.tsv")).text(0, "slope_scale"), "inverse_normal");
}

TEST(EqtlCommand, ACellTypeWithTooFewDonorsForItsCovariatesIsSkipped) {
  std::string types = "cell,cell_type\n";
  for (int cell = 1; cell <= 9000; ++cell) {
    types += fmt::format("cell{:04},{}\n", cell, cell % 1100 == 0 ? "rare" : "common");
  }
  const TemporaryFolder folder;
  const Outcome outcome = run_eqtl(
      folder, with_cells({"--obs", folder.write("types.csv", types), "--min-cells", "1", "--acat",
                          "--covariates", study_file("covariates.tsv"), "--genotype-pcs", "3"}));
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_THAT(outcome.err, HasSubstr("too few for its covariates"));
  EXPECT_GT(Tsv(folder.path("out/common/genes.tsv")).rows(), 0);
}

TEST(EqtlCommand, EveryModeRunsFromCells) {
  const std::vector<std::pair<Arguments, std::string>> runs = {
      {{"--mode", "independent", "--permutations", "100", "--genotype-pcs", "2"}, "signals.tsv"},
      {{"--mode", "susie", "--acat"}, "signals.tsv"},
      {{"--mode", "interaction", "--interaction", study_file("covariates.tsv"), "--window", "9000"},
       "genes.tsv"},
      {{"--mode", "trans", "--pval-threshold", "0.01"}, "pairs.tsv.gz"},
      {{"--model", "nb", "--covariates", study_file("donors.tsv")}, "genes.tsv"}};
  for (const auto& [arguments, result] : runs) {
    const TemporaryFolder folder;
    ASSERT_TRUE(succeeded(run_eqtl(folder, with_cells(arguments)))) << arguments[1];
    Index rows = 0;
    for (const auto& entry : std::filesystem::directory_iterator(folder.path("out"))) {
      if (entry.is_directory()) {
        const Tsv table((entry.path() / result).string());
        rows += table.rows();
        for (Index row = 0; row < table.rows(); ++row) {
          ASSERT_EQ(table.row(row).size(), table.header().size());
        }
        EXPECT_THAT(table.header(),
                    IsSupersetOf({"phenotype_id", "variant_id", "chrom", "pos", "effect_allele"}));
      }
    }
    EXPECT_GT(rows, 0) << arguments[1];
  }
}

TEST(EqtlCommand, BadUsageIsRefusedAndLeavesNothing) {
  const TemporaryFolder folder;
  EXPECT_TRUE(refused(run_eqtl(folder, {}), {"--phenotypes", "--cells"}));
  EXPECT_TRUE(
      refused(run_eqtl(folder, with_phenotypes({"--mode", "interaction"})), {"--interaction"}));
  EXPECT_TRUE(refused(run_eqtl(folder, with_phenotypes({"--offset", study_file("donors.tsv")})),
                      {"--model nb"}));
  EXPECT_TRUE(refused(run_eqtl(folder, with_phenotypes({"--model", "nb"})), {"raw counts"}));
  EXPECT_TRUE(
      refused(run_eqtl(folder, {"--phenotypes", folder.path("absent.bed")}), {"absent.bed"}));
  const std::string whole = read_bytes(study_file("genotypes.vcf.gz"));
  const std::string cut = folder.write("cut.vcf.gz", whole.substr(0, whole.size() / 2));
  EXPECT_TRUE(refused(run_eqtl(folder, with_phenotypes({"--mode", "nominal", "--genotypes", cut})),
                      {"cut.vcf.gz", "truncated"}));
  EXPECT_FALSE(std::filesystem::exists(folder.path("out")));
}

class EqtlCellsReference : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_REFERENCE(); }

  static std::string cells(const std::string& name) { return reference_file("eqtl/cells/" + name); }

  void run(Arguments arguments) const {
    arguments.insert(arguments.begin(),
                     {"eqtl", "--genotypes", reference_file("eqtl/geuvadis/plink2.pgen"), "--cells",
                      cells("cells.h5ad"), "--donor", "donor", "--cell-type", "cell_type",
                      "--genes", cells("genes.gtf"), "--out", folder_.path()});
    const Outcome outcome = run_cellwarp(arguments);
    EXPECT_TRUE(succeeded(outcome));
    EXPECT_THAT(outcome.err, HasSubstr("NOGENO1"));
  }

  /// The fields of a pair's row, from a table too large to split whole.
  static std::vector<std::string> pair_row(const std::string& text, const std::string& gene,
                                           const std::string& variant) {
    const std::size_t start = text.find("\n" + gene + "\t" + variant + "\t") + 1;
    std::istringstream line(text.substr(start, text.find('\n', start) - start));
    return {std::istream_iterator<std::string>(line), {}};
  }

  enum PairColumn { pval = 6, slope, slope_se };
  TemporaryFolder folder_;
};

TEST_F(EqtlCellsReference, PlantedPairsMatchFloat64) {
  run({"--mode", "nominal", "--expression-pcs", "5", "--no-compress"});
  const Tsv truth(cells("expected/planted_linear.tsv"));
  std::map<std::string, std::string> tables;
  for (const std::string type : {"T", "B", "Mono"}) {
    tables[type] = read_bytes(folder_.path(type + "/pairs.tsv"));
  }
  for (Index row = 0; row < truth.rows(); ++row) {
    const auto fields = pair_row(tables[truth.text(row, "cell_type")], truth.text(row, "gene_id"),
                                 truth.text(row, "variant_id"));
    EXPECT_NEAR(std::stod(fields[slope]) / truth.number(row, "slope"), 1, 1e-6);
    EXPECT_NEAR(std::stod(fields[slope_se]) / truth.number(row, "slope_se"), 1, 1e-6);
    EXPECT_NEAR(std::stod(fields[pval]) / truth.number(row, "pval"), 1, 1e-6);
  }
}

TEST_F(EqtlCellsReference, OnlyEffectsThatDifferAreCalledDifferent) {
  run({"--expression-pcs", "5", "--permutations", "1000"});
  const Tsv differences(folder_.path("differences.tsv"));
  const Tsv planted(cells("planted.tsv"));
  Index true_calls = 0;
  Index false_calls = 0;
  for (Index row = 0; row < planted.rows(); ++row) {
    const bool is_shared = planted.text(row, "ln_fc_T") == planted.text(row, "ln_fc_B") &&
                           planted.text(row, "ln_fc_T") == planted.text(row, "ln_fc_Mono");
    const Index own = differences.find(planted.text(row, "gene_id"));
    EXPECT_EQ(differences.number(own, "pval_nominal") > 1e-3, is_shared) << differences.row(own)[0];
    (is_shared ? false_calls : true_calls) += differences.number(own, "fdr") <= 0.05 ? 1 : 0;
  }
  // The two weakest of the nine are barely eGenes, so their selection could explain the difference.
  EXPECT_GE(true_calls, 7);
  EXPECT_EQ(false_calls, 0);
}

TEST_F(EqtlCellsReference, TheCountModelMatchesFloat64) {
  const Tsv counts(cells("expected/counts.tsv.gz"));
  const Tsv kept(cells("expected/B.int.tsv.gz"));
  std::string offsets;
  for (const std::string& donor : std::span(kept.header()).subspan(1)) {
    double size = 0;
    for (Index gene = 0; gene < kept.rows(); ++gene) {
      size += counts.number(counts.find(kept.row(gene)[0]), "B:" + donor);
    }
    offsets += fmt::format("{}\t{}\n", donor, std::log(size));
  }
  Arguments arguments = {
      "--model",          "nb", "--only-cell-type", "B",
      "--expression-pcs", "2",  "--offset",         folder_.write("offsets.txt", offsets)};
  run(arguments);
  const Tsv genes(folder_.path("B/genes.tsv"));
  const Tsv gene_truth(cells("expected/B.nb_genes.tsv"));
  for (Index row = 0; row < gene_truth.rows(); ++row) {
    const Index own = genes.find(gene_truth.text(row, "gene_id"));
    EXPECT_EQ(genes.text(own, "num_var"), gene_truth.text(row, "num_var"));
    EXPECT_NEAR(genes.number(own, "phi") / gene_truth.number(row, "phi"), 1, 1e-4);
    EXPECT_NEAR(genes.number(own, "log10_pval"), std::log10(gene_truth.number(row, "pval_acat")),
                1e-3);
  }

  arguments.insert(arguments.end(), {"--mode", "nominal", "--no-compress"});
  run(arguments);
  const std::string pairs = read_bytes(folder_.path("B/pairs.tsv"));
  const Tsv truth(cells("expected/B.nb_pairs.tsv.gz"));
  for (Index row = 0; row < truth.rows(); row += 7) {
    const auto fields = pair_row(pairs, truth.text(row, "gene_id"), truth.text(row, "variant_id"));
    EXPECT_NEAR(std::stod(fields[slope]), truth.number(row, "beta"),
                1e-3 * truth.number(row, "se"));
    EXPECT_NEAR(std::stod(fields[slope_se]) / truth.number(row, "se"), 1, 1e-4);
    EXPECT_NEAR(std::log10(std::stod(fields[pval]) / truth.number(row, "pval")), 0, 1e-3);
  }
}

}  // namespace
}  // namespace cellwarp::test
