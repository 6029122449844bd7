#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "planted_study.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp {
namespace {

using test::refused;
using test::succeeded;
using test::Tsv;
using ::testing::HasSubstr;

constexpr const char* nested = "~ marker + (1|individual/sample)";

class DeCommand : public ::testing::Test {
 protected:
  DeCommand() { study_.write(folder_.path("study.h5ad")); }

  test::Outcome de(const std::string& formula, std::vector<std::string> more = {},
                   const std::string& out = "out") const {
    more.insert(more.begin(), {"de", folder_.path("study.h5ad"), "--formula", formula, "--test",
                               "marker", "--threads", "1", "--out", folder_.path(out)});
    return test::run_cellwarp(more);
  }
  test::Outcome concordance(const std::string& a, const std::string& b,
                            const std::string& out = "both") const {
    return test::run_cellwarp(
        {"concordance", folder_.path(a), folder_.path(b), "--out", folder_.path(out)});
  }
  Tsv table(const std::string& name = "out/genes.tsv") const { return Tsv(folder_.path(name)); }
  nlohmann::json json(const std::string& name) const {
    return nlohmann::json::parse(test::read_text(folder_.path(name)));
  }

  test::TemporaryFolder folder_;
  test::PlantedStudy study_{{.individuals = 12, .cells_each = 40, .genes = 30, .affected = 4}};
};

TEST_F(DeCommand, WritesResultsAndSaysWhatItTook) {
  const test::Outcome outcome =
      de("~ marker + group + (1|individual/sample)", {"--library-size", "n_counts"});
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_THAT(outcome.err, HasSubstr("marker is numeric; group is a factor with 2 levels"));
  const Tsv genes = table();
  EXPECT_EQ(genes.rows(), 30);
  EXPECT_LT(genes.number(0, "fdr"), 0.01);
  EXPECT_NEAR(genes.number(0, "log10_pval"), std::log10(genes.number(0, "pval")), 1e-5);
  EXPECT_GT(genes.number(0, "ci_low"), 0);
  EXPECT_GT(genes.number(0, "D_se_grouptreated"), 0);
  EXPECT_EQ(json("out/design.json")["samples"], 24);
  EXPECT_TRUE(json("out/run.json")["seconds"].contains("fit"));
}

TEST_F(DeCommand, ComputesCovariatesAndLibrarySizesFromAllGenes) {
  const SparseView counts = study_.counts;
  std::vector<double> detected;
  double mean = 0;
  for (Index cell = 0; cell < counts.rows; ++cell) {
    detected.push_back(static_cast<double>(counts.row_indices(cell).size()));
    mean += detected.back() / static_cast<double>(counts.rows);
  }
  double variance = 0;
  for (const double genes : detected) {
    variance += (genes - mean) * (genes - mean) / static_cast<double>(counts.rows - 1);
  }
  std::string metadata = "cell\tcngeneson\tpc_mito\ttotal\n";
  for (Index cell = 0; cell < counts.rows; ++cell) {
    double total = 0;
    for (const float count : counts.row_values(cell)) {
      total += count;
    }
    const double last = counts.row_indices(cell).back() == 29 ? counts.row_values(cell).back() : 0;
    metadata +=
        fmt::format("c{}\t{}\t{}\t{}\n", cell, (detected[cell] - mean) / std::sqrt(variance),
                    100 * last / total, total);
  }
  const std::string formula = "~ marker + cngeneson + pc_mito + (1|individual/sample)";
  ASSERT_TRUE(
      succeeded(de(formula, {"--gene-list", folder_.write("list.txt", "gene\ng7\nnone\ng2\n")})));
  ASSERT_TRUE(succeeded(de(
      formula, {"--obs", folder_.write("obs.tsv", metadata), "--library-size", "total"}, "given")));

  EXPECT_THAT(table().texts("gene"), ::testing::ElementsAre("g2", "g7"));
  EXPECT_EQ(json("out/run.json")["dropped"]["listed_genes_not_found"], 1);
  for (const char* column : {"C_coef_Intercept", "C_coef_cngeneson", "D_coef_pc_mito", "pval"}) {
    EXPECT_NEAR(table().number(1, column), table("given/genes.tsv").number(7, column), 1e-4)
        << column;
  }
}

TEST_F(DeCommand, TakesAnOffsetInPlaceOfTheLibrarySize) {
  ASSERT_TRUE(succeeded(de(nested, {"--model", "nb", "--library-size", "n_counts"}, "sizes")));
  const test::Outcome outcome = de(std::string(nested) + " + offset(log(n_counts))",
                                   {"--model", "nb", "--library-size", "n_counts"});
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_THAT(outcome.err, HasSubstr("--library-size is not used"));
  EXPECT_EQ(table().texts("coef_Intercept"), table("sizes/genes.tsv").texts("coef_Intercept"));
}

TEST_F(DeCommand, RefusesTheWrongLevelUnlessForced) {
  EXPECT_TRUE(refused(de("~ marker + (1|individual)"), {"'marker'", "(1|individual/sample)"}));
  EXPECT_TRUE(refused(de("~ marker"), {"no random term", "(1|individual/sample)"}));
  EXPECT_FALSE(std::filesystem::exists(folder_.path("out")));

  for (const char* formula : {"~ marker + (1|individual)", "~ marker"}) {
    ASSERT_TRUE(succeeded(de(formula, {"--force-formula"})));
    EXPECT_EQ(table().text(0, "pval"), "NA");
    EXPECT_EQ(table().text(0, "status"), "formula_rejected");
    EXPECT_LT(table().number(0, "hurdle_p"), 1e-4);
    EXPECT_EQ(json("out/design.json")["accepted"], false);
  }
  EXPECT_THAT(concordance("out", "out").err, HasSubstr("uncalibrated hurdle_p"));
}

TEST_F(DeCommand, NamesBadInput) {
  EXPECT_TRUE(refused(de("~ marker + scroe + (1|sample)"), {"'scroe'", "near matches: 'score'"}));
  EXPECT_TRUE(refused(de("~ marker + (1|sample"), {"character 21"}));
  EXPECT_TRUE(refused(de("~ score + (1|sample)"), {"'marker' is not in the formula"}));
  EXPECT_TRUE(refused(de(nested, {"--model", "nb", "--nb-effect", "gamma"}), {"lognormal"}));
  EXPECT_TRUE(refused(de(nested, {"--model", "nb", "--normalized"}), {"needs counts"}));
  EXPECT_TRUE(refused(de(nested, {"--library-size", "depth"}), {"'depth'", "total counts"}));
  EXPECT_TRUE(
      refused(de(nested, {"--gene-list", folder_.write("list.txt", "x\ny\n")}), {"list.txt"}));
  EXPECT_TRUE(
      refused(de("~ marker + offset(n_counts) + (1|sample)", {"--model", "nb"}), {"log scale"}));
}

TEST_F(DeCommand, FitsAndComparesEachCellType) {
  ASSERT_TRUE(succeeded(de(nested, {"--by", "type", "--model", "nb"})));
  EXPECT_EQ(table().rows(), 60);
  EXPECT_EQ(table().text(30, "cell_type"), "T/NK");
  EXPECT_EQ(table().text(30, "coef_marker"), table("out/T_NK/genes.tsv").text(0, "coef_marker"));

  ASSERT_TRUE(succeeded(
      de(nested,
         {"--by", "type", "--samples", folder_.path("out/samples.tsv"), "--cells-per-sample", "10"},
         "equal")));
  ASSERT_TRUE(succeeded(concordance("out", "equal")));
  EXPECT_THAT(table("both/concordance.tsv").texts("cell_type"),
              ::testing::ElementsAre("B", "T/NK"));
  EXPECT_TRUE(refused(concordance("out", "equal", "out"), {"another folder"}));
}

TEST_F(DeCommand, ConcordanceGivesTheTextbookFigures) {
  // Of 20 genes, A finds 0 to 7 and B finds 3 to 8. They disagree in the sign of gene 3.
  std::string a = "gene\tlog2fc\tpval\n";
  std::string b = "gene,log2fc,pval\nonly_b,1,0.5\nuntested,1,0.5\n";
  for (int gene = 0; gene < 20; ++gene) {
    a += fmt::format("g{}\t{}\t{}\n", gene, gene == 4 ? -1 : 1, gene < 8 ? 1e-6 : 0.5);
    b += fmt::format("g{},{},{}\n", gene, gene == 3 || gene == 4 ? -1 : 1,
                     gene >= 3 && gene < 9 ? 1e-6 : 0.5);
  }
  folder_.write("a.tsv", a + "untested\tNA\tNA\n");
  folder_.write("b.csv", b);
  ASSERT_TRUE(succeeded(concordance("a.tsv", "b.csv")));
  const Tsv found = table("both/concordance.tsv");
  const std::map<std::string, double> expected = {{"n_genes", 20},
                                                  {"sig_both", 5},
                                                  {"expected_both", 2.4},
                                                  {"overlap_p", (56 * 12 + 28) / 38760.0},
                                                  {"same_sign", 4},
                                                  {"up_down", 1},
                                                  {"down_down", 1},
                                                  {"agreement_low", 0.2835821},
                                                  {"agreement_high", 0.9949492}};
  for (const auto& [column, value] : expected) {
    EXPECT_NEAR(found.number(0, column), value, 1e-6) << column;
  }
  ASSERT_TRUE(succeeded(concordance("a.tsv", "a.tsv")));
  EXPECT_NEAR(table("both/concordance.tsv").number(0, "rank_correlation"), 1, 1e-9);
  folder_.write("c.tsv", "gene\tlog2fc\tpval\nx\t1\t0.1\n");
  EXPECT_TRUE(refused(concordance("a.tsv", "c.tsv"), {"no gene has a p-value in both"}));
}

}  // namespace
}  // namespace cellwarp
