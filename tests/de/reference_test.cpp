#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp {
namespace {

using test::reference_file;
using test::Tsv;

/// Coefficients are in standard errors, and errors are relative.
struct Tolerances {
  double coefficient;
  double error;
  double spread;
  double log_likelihood;
  double lrt;
};

struct TableTolerances {
  Tolerances level = {1e-3, 1e-3, 1e-3, 1e-3, 1e-3};
  Tolerances rate = {0.02, 0.02, 0.02, 0.02, 0.03};
  double fold_variance = 0.03;
  double log10_p = 0.01;
};

constexpr TableTolerances nested_tolerances = {.level = {0.03, 0.02, 0.05, 1e-3, 1e-3},
                                               .rate = {0.03, 0.02, 0.05, 0.02, 0.05},
                                               .log10_p = 0.02};

class DeReference : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_REFERENCE(); }

  /// Fits the genes of a reference table.
  Tsv fit(const std::string& counts, const Tsv& expected, std::vector<std::string> arguments,
          const std::string& out = "out") {
    std::string genes;
    for (const std::string& gene : expected.texts("gene")) {
      genes += gene + "\n";
    }
    arguments.insert(arguments.begin(), {"de", reference_file("de/" + counts), "--gene-list",
                                         folder_.write("genes.txt", genes), "--library-size",
                                         "n_counts", "--threads", "1", "--out", folder_.path(out)});
    EXPECT_TRUE(test::succeeded(test::run_cellwarp(arguments)));
    return Tsv(folder_.path(out + "/genes.tsv"));
  }

  Tsv fit_gbm(const Tsv& expected, const std::string& random, std::vector<std::string> more = {}) {
    more.insert(more.end(),
                {"--formula", "~ condition + cngeneson + pc_mito" + random, "--test", "condition"});
    return fit("gbm/counts.h5ad", expected, more);
  }

  Tsv fit_regions(const std::string& dataset, const Tsv& expected, const std::string& random,
                  std::vector<std::string> more = {}) {
    more.insert(more.end(),
                {"--formula", "~ marker + " + random + " + cngeneson + pc_mito + sex + region",
                 "--test", "marker", "--nagq", "0"});
    return fit("regions/counts_" + dataset + ".h5ad", expected, more, dataset);
  }

  test::TemporaryFolder folder_;
};

double allowed_gap(const Tsv& expected, Index row, const std::string& column,
                   const TableTolerances& table) {
  const Tolerances& part = column.starts_with("C_") ? table.level : table.rate;
  const double value = std::abs(expected.number(row, column));
  const std::string kind = column.substr(2);
  if (kind.starts_with("coef_")) {
    return part.coefficient * expected.number(row, column.substr(0, 2) + "se_" + kind.substr(5));
  }
  if (kind.starts_with("se_") || kind == "sigma" || kind.starts_with("var_ml")) {
    return part.error * value;
  }
  if (kind.starts_with("sd_")) {
    return part.spread;
  }
  if (kind == "loglik") {
    return part.log_likelihood;
  }
  if (column.ends_with("_lrt")) {
    return part.lrt;
  }
  if (column == "logFC") {
    return part.coefficient * std::sqrt(expected.number(row, "logFC_var"));
  }
  if (column == "logFC_var") {
    return table.fold_variance * value;
  }
  return column.starts_with("prior_") ? 2e-3 * value : 0;
}

void expect_row(const Tsv& found, const Tsv& expected, Index row, const TableTolerances& table) {
  const std::string& gene = expected.text(row, "gene");
  const Index mine = found.find(gene);
  for (const std::string& column : expected.header()) {
    if (column == "gene" || column.ends_with("singular") || column.find("strict") != column.npos) {
      continue;
    }
    if (column == "hurdle_p") {
      EXPECT_NEAR(std::max(-300.0, found.number(mine, "log10_hurdle_p")),
                  std::max(-300.0, std::log10(expected.number(row, column))), table.log10_p)
          << gene;
    } else {
      EXPECT_NEAR(found.number(mine, column), expected.number(row, column),
                  allowed_gap(expected, row, column, table))
          << gene << " " << column;
    }
  }
}

void expect_no_lower(const Tsv& found, const Tsv& expected, Index row) {
  const std::string& gene = expected.text(row, "gene");
  for (const std::string part : {"C_", "D_"}) {
    const auto full = [&](const Tsv& table) {
      return table.number(table.find(gene), part + "loglik");
    };
    const auto reduced = [&](const Tsv& table) {
      return full(table) - table.number(table.find(gene), part + "lrt") / 2;
    };
    EXPECT_GT(full(found), full(expected) - 0.02) << gene << " " << part;
    EXPECT_GT(reduced(found), reduced(expected) - 0.02) << gene << " " << part;
  }
}

void expect_table(const Tsv& found, const Tsv& expected, const TableTolerances& table = {}) {
  ASSERT_EQ(found.rows(), expected.rows());
  for (Index row = 0; row < expected.rows(); ++row) {
    expect_row(found, expected, row, table);
  }
}

TEST_F(DeReference, MatchesMastWithOneIntercept) {
  for (const std::string nagq : {"0", "1"}) {
    const Tsv expected(reference_file("de/gbm/mast_glmer_nagq" + nagq + ".tsv.gz"));
    // At nAGQ = 1 our errors lack one term of lme4's Hessian, for which the tables allow 15%.
    TableTolerances tolerances;
    tolerances.rate.error = nagq == "1" ? 0.04 : 0.02;
    expect_table(fit_gbm(expected, " + (1|sample)", {"--nagq", nagq}), expected, tolerances);
  }
}

TEST_F(DeReference, MatchesMastWithNestedIntercepts) {
  const Tsv expected(reference_file("de/gbm/mast_glmer_nested.tsv.gz"));
  expect_table(fit_gbm(expected, " + (1|individual) + (1|sample)"), expected, nested_tolerances);
}

TEST_F(DeReference, IsNoLowerThanMastWithRandomSlopes) {
  const Tsv expected(reference_file("de/gbm/mast_glmer_slope.tsv.gz"));
  const Tsv found = fit("gbm/counts.h5ad", expected,
                        {"--formula", "~ condition*cngeneson + pc_mito + (1+cngeneson|sample)",
                         "--test", "conditionpanobinostat"});
  for (Index row = 0; row < expected.rows(); ++row) {
    expect_no_lower(found, expected, row);
    for (const char* column : {"C_sd_sample", "C_sd_sample.cngeneson", "C_cor_sample"}) {
      EXPECT_NEAR(found.number(found.find(expected.text(row, "gene")), column),
                  expected.number(row, column), 0.02)
          << column;
    }
  }
}

TEST_F(DeReference, MatchesMastWithoutRandomTerms) {
  const Tsv expected(reference_file("de/gbm/mast_bayesglm.tsv.gz"));
  // The Gaussian part also carries the gap in the prior, which MAST finds to 5e-4.
  expect_table(fit_gbm(expected, "", {"--force-formula"}), expected,
               {.level = {1e-4, 1e-4, 0, 1e-2, 1e-2},
                .rate = {1e-4, 1e-4, 0, 1e-4, 1e-2},
                .fold_variance = 1e-4});
}

TEST_F(DeReference, MatchesMastAndItsConcordanceOnRegions) {
  const Tsv summary(reference_file("de/regions/concordance.tsv"));
  for (const auto& [name, random] :
       {std::pair<std::string, std::string>{"individual", "(1|individual)"},
        {"sample", "(1|sample)"},
        {"nested", "(1|individual/sample)"}}) {
    SCOPED_TRACE(name);
    for (const std::string dataset : {"A", "B"}) {
      const Tsv expected(reference_file("de/regions/mast_" + dataset + "_" + name + ".tsv.gz"));
      const Tsv found = fit_regions(dataset, expected, random, {"--force-formula"});
      for (Index row = 0; row < expected.rows(); ++row) {
        const std::string& gene = expected.text(row, "gene");
        if (name == "nested" && gene >= "g016" && gene <= "g025") {
          expect_no_lower(found, expected, row);
        } else {
          expect_row(found, expected, row,
                     name == "nested" ? nested_tolerances : TableTolerances{});
        }
      }
    }
    ASSERT_TRUE(test::succeeded(
        test::run_cellwarp({"concordance", folder_.path("A"), folder_.path("B"), "--column",
                            "hurdle_p", "--out", folder_.path("both")})));
    const Tsv found(folder_.path("both/concordance.tsv"));
    for (const char* column : {"n_genes", "sig_A", "sig_B", "sig_both", "same_sign"}) {
      EXPECT_NEAR(found.number(0, column), summary.number(summary.find(name), column), 1) << column;
    }
  }
}

TEST_F(DeReference, DiagnosesTheColumnsOfRegions) {
  const Tsv expected(reference_file("de/regions/design.tsv"));
  const Tsv genes(reference_file("de/regions/truth.tsv"));
  for (const std::string dataset : {"A", "B"}) {
    fit_regions(dataset, genes, "(1|individual)", {"--force-formula"});
    const auto design =
        nlohmann::json::parse(test::read_text(folder_.path(dataset + "/design.json")));
    EXPECT_THAT(design["suggested_formula"].get<std::string>(),
                ::testing::StartsWith("~ marker + (1|individual/sample) + cngeneson"));
    for (Index column = 0; column < 5; ++column) {
      for (Index field = 2; field < std::ssize(expected.header()); ++field) {
        EXPECT_NEAR(design["columns"][column][expected.header()[field]].get<double>(),
                    expected.number(expected.find(dataset) + column, field), 1e-5);
      }
    }
  }
}

TEST_F(DeReference, FlagsThePlantedReversals) {
  const Tsv truth(reference_file("de/regions/truth.tsv"));
  for (const std::string dataset : {"A", "B"}) {
    const Tsv found = fit_regions(dataset, truth, "(1|individual/sample)", {"--split"});
    std::map<std::string, Index> flagged;
    for (Index gene = 0; gene < truth.rows(); ++gene) {
      flagged[truth.text(gene, "class")] += found.number(gene, "reversal") == 1 ? 1 : 0;
    }
    EXPECT_GE(flagged["reversal"], 8);
    EXPECT_LE(flagged["de"] + flagged["no_effect"], 2);
  }
}

TEST_F(DeReference, GivesHardCasesAnAnswerOrAReason) {
  const Tsv expected(reference_file("de/edge/mast_glmer.tsv"));
  const Tsv found = fit("edge/counts.h5ad", expected,
                        {"--formula", "~ group + cngeneson + (1|sample)", "--test", "group"});
  expect_row(found, expected, expected.find("ordinary"), {});
  expect_row(found, expected, expected.find("no_sample_variance"), {});
  EXPECT_THAT(
      found.texts("status"),
      ::testing::ElementsAre("ok", "not_detected", "all_detected", "separation", "separation",
                             "too_few_cells", "too_few_cells", "separation", "ok"));
  for (const char* gene : {"zero_in_b", "detected_in_all_b"}) {
    EXPECT_LT(found.number(found.find(gene), "pval"), 1e-3) << gene;
    EXPECT_GT(std::abs(found.number(found.find(gene), "log2fc")), 2) << gene;
  }
  EXPECT_GT(found.number(found.find("one_sample"), "pval"), 0.05);
  EXPECT_NEAR(found.number(found.find("zero_in_b"), "D_lrt"), 31.752, 0.03);
  EXPECT_NEAR(found.number(found.find("all_detected"), "log2fc"), -0.4915, 1e-3);
}

TEST_F(DeReference, MatchesNebula) {
  const Tsv expected(reference_file("de/gbm/nebula.tsv.gz"));
  const Tsv gamma = fit_gbm(expected, " + (1|sample)", {"--model", "nb"});
  const Tsv normal =
      fit_gbm(expected, " + (1|sample)", {"--model", "nb", "--nb-effect", "lognormal"});
  for (Index row = 0; row < expected.rows(); ++row) {
    if (expected.number(row, "convergence") <= -20) {
      continue;
    }
    const Tsv& found = expected.text(row, "model") == "NBGMM" ? gamma : normal;
    const Index mine = found.find(expected.text(row, "gene"));
    const double error = expected.number(row, "se_conditionpanobinostat");
    SCOPED_TRACE(expected.text(row, "gene") + " " + expected.text(row, "algorithm"));
    EXPECT_NEAR(found.number(mine, "coef_conditionpanobinostat"),
                expected.number(row, "logFC_conditionpanobinostat"), 0.05 * error);
    EXPECT_NEAR(found.number(mine, "se_conditionpanobinostat"), error, 0.2 * error);
  }
}

TEST_F(DeReference, MatchesGlmmTmb) {
  const Tsv expected(reference_file("de/gbm/glmmtmb.tsv.gz"));
  const Tsv found =
      fit_gbm(expected, " + (1|sample)", {"--model", "nb", "--nb-effect", "lognormal"});
  for (Index row = 0; row < expected.rows(); ++row) {
    const Index mine = found.find(expected.text(row, "gene"));
    const double error = expected.number(row, "se_conditionpanobinostat");
    SCOPED_TRACE(expected.text(row, "gene"));
    EXPECT_NEAR(found.number(mine, "coef_conditionpanobinostat"),
                expected.number(row, "coef_conditionpanobinostat"), 0.05 * error);
    EXPECT_NEAR(found.number(mine, "se_conditionpanobinostat"), error, 0.05 * error);
    EXPECT_NEAR(found.number(mine, "loglik"), expected.number(row, "loglik"), 0.02);
  }
}

}  // namespace
}  // namespace cellwarp
