// The command against the outputs of Hotspot 1.1.3 on real data.

#include <gtest/gtest.h>

#include <iostream>

#include "cellwarp/dataset.hpp"
#include "io/h5ad_writer.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/naive_residuals.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

struct Case {
  std::string study;
  std::string model;
  std::string weighting;

  std::string file(const std::string& name) const {
    return reference_file("hotspot/" + study + "/" + model + "_" + weighting + "/" + name +
                          ".tsv.gz");
  }
};

std::vector<Case> all_cases() {
  std::vector<Case> cases = {{"slideseq", "bernoulli", "unweighted"},
                             {"slideseq", "danb", "weighted"},
                             {"lineage", "danb", "unweighted"}};
  for (const char* model : {"danb", "bernoulli", "normal", "none"}) {
    cases.push_back({"pbmc", model, "unweighted"});
    cases.push_back({"pbmc", model, "weighted"});
  }
  return cases;
}

/// What the reference gave to model none: log-normalised counts, standardised for each gene.
void write_standardized(const std::string& from, const std::string& to) {
  const Context context({.device = "cpu"});
  const Dataset dataset(context, from);
  const std::vector<Column> columns = {dataset.cell_column("total_counts")};
  const SparseMatrix counts = load_counts(context, dataset.counts(), Axis::features);
  SparseMatrix standardized{.cols = counts.cols};
  for (Index gene = 0; gene < counts.rows(); ++gene) {
    Vector values = dense_row(counts, gene);
    std::ranges::transform(values, columns[0].numbers(), values.begin(),
                           [](double x, double depth) { return std::log1p(1e4 * x / depth); });
    values = normal_residuals(values, Vector(values.size(), 1));
    for (std::int32_t cell = 0; cell < counts.cols; ++cell) {
      standardized.push(cell, static_cast<float>(values[cell]));
    }
    standardized.end_row();
  }
  io::write_h5ad(context, to,
                 {MemoryCounts(standardized.view(), Axis::features), dataset.cell_names(),
                  dataset.features().names, columns, dataset.embedding<float>("X_pca")});
}

double scaled_error(double found, double expected) {
  return std::abs(found - expected) / std::max(1.0, std::abs(expected));
}

/// The largest error in the part of `found` that `expected` has, by column name.
double matrix_error(const Tsv& found, const Tsv& expected, Index first_column) {
  double worst = 0;
  for (Index row = 0; row < expected.rows(); ++row) {
    for (Index col = first_column; col < std::ssize(expected.header()); ++col) {
      const double error =
          scaled_error(found.number(row, expected.header()[col]), expected.number(row, col));
      worst = error <= worst ? worst : error;
    }
  }
  return worst;
}

class HotspotReference : public ::testing::TestWithParam<Case> {
 protected:
  std::vector<std::string> arguments() const {
    const Case& run = GetParam();
    const std::string study = reference_file("hotspot/" + run.study + "/");
    std::string counts = study + "counts.h5ad";
    if (run.model == "none") {
      write_standardized(counts, folder_.path("standardized.h5ad"));
      counts = folder_.path("standardized.h5ad");
    }
    const bool pbmc = run.study == "pbmc";
    std::vector<std::string> words = {"hotspot",  counts,    "--model",
                                      run.model,  "--depth", "total_counts",
                                      "--pair-c", "--out",   folder_.path("out")};
    words.insert(words.end(),
                 {"--top-genes", pbmc ? "200" : "100", "--min-module-genes", pbmc ? "15" : "10"});
    if (run.study == "lineage") {
      words.insert(words.end(), {"--neighbors", study + "neighbors.tsv.gz"});
    } else {
      words.insert(words.end(), {"--latent", pbmc ? "X_pca" : "spatial"});
    }
    if (run.weighting == "weighted") {
      words.emplace_back("--weighted");
    }
    return words;
  }

  Tsv result(const std::string& name) const { return Tsv(folder_.path("out/" + name)); }

  /// Returns the largest error in C and Z.
  double expect_genes() const {
    const Tsv expected(GetParam().file("autocorrelation"));
    const Tsv genes = result("genes.tsv");
    EXPECT_EQ(genes.rows(), expected.rows());
    double worst = 0;
    for (Index i = 0; i < expected.rows(); ++i) {
      const Index row = genes.find(expected.text(i, "Gene"));
      for (const char* column : {"C", "Z"}) {
        const double error = scaled_error(genes.number(row, column), expected.number(i, column));
        EXPECT_LT(error, 1e-5) << expected.text(i, "Gene");
        worst = std::max(worst, error);
      }
      for (const auto& [ours, theirs] :
           {std::pair{"hotspot_pval", "Pval"}, {"hotspot_fdr", "FDR"}}) {
        if (expected.number(i, theirs) > 1e-300) {
          EXPECT_LT(
              scaled_error(std::log(genes.number(row, ours)), std::log(expected.number(i, theirs))),
              1e-4);
        }
      }
      EXPECT_TRUE(std::isfinite(genes.number(row, "hotspot_log10_pval")));
    }
    return worst;
  }

  void expect_linkage() const {
    const Tsv expected(GetParam().file("linkage"));
    const Tsv linkage = result("linkage.tsv");
    for (const char* column : {"left", "right", "size"}) {
      EXPECT_EQ(linkage.numbers(column), expected.numbers(column)) << column;
    }
    const double largest = std::ranges::max(expected.numbers("height"));
    for (Index row = 0; row < expected.rows(); ++row) {
      EXPECT_NEAR(linkage.number(row, "height"), expected.number(row, "height"), 1e-4 * largest);
    }
  }

  TemporaryFolder folder_;
};

TEST_P(HotspotReference, MatchesEveryTable) {
  SKIP_WITHOUT_REFERENCE();
  const Case& run = GetParam();
  std::vector<std::string> words = arguments();
  ASSERT_TRUE(succeeded(run_cellwarp(words)));
  const double gene_error = expect_genes();
  expect_linkage();

  const double pair_error =
      matrix_error(result("local_correlation_z.tsv.gz"), Tsv(run.file("local_correlation_z")), 1);
  EXPECT_LT(pair_error, 1e-4);
  if (std::filesystem::exists(run.file("local_correlation_c"))) {
    EXPECT_LT(
        matrix_error(result("local_correlation_c.tsv.gz"), Tsv(run.file("local_correlation_c")), 1),
        1e-4);
  }
  const double score_error =
      matrix_error(result("module_scores.tsv.gz"), Tsv(run.file("module_scores")), 0);
  EXPECT_LT(score_error, 1e-4);
  std::cout << "largest errors: genes " << gene_error << ", pairs " << pair_error << ", scores "
            << score_error << "\n";

  const Tsv modules(run.file("modules"));
  EXPECT_EQ(result("modules.tsv").texts("gene"), modules.texts("Gene"));
  EXPECT_EQ(result("modules.tsv").numbers("module"), modules.numbers("core"));
  words.emplace_back("--no-core-only");
  ASSERT_TRUE(succeeded(run_cellwarp(words)));
  EXPECT_EQ(result("modules.tsv").numbers("module"), modules.numbers("all"));
}

INSTANTIATE_TEST_SUITE_P(, HotspotReference, ::testing::ValuesIn(all_cases()),
                         [](const auto& test) {
                           return test.param.study + "_" + test.param.model + "_" +
                                  test.param.weighting;
                         });

}  // namespace
}  // namespace cellwarp::test
