// The command line against the tables of CellWalkR, CellWalker2 and the H-eQTL scripts.

#include <cmath>
#include <numeric>
#include <span>

#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using Words = std::vector<std::string>;

class Case {
 public:
  explicit Case(const std::string& name) : folder_("walk/" + name + "/") {}

  std::string input(const std::string& file) const { return reference_file(folder_ + file); }
  Tsv expected(const std::string& table) const {
    return Tsv(input("expected/" + table + ".tsv.gz"));
  }
  Tsv result(const std::string& file) const { return Tsv(out_.path(file)); }

  void run(const Words& options) const {
    Words arguments = {"walk",      input("matrix.mtx.gz"),
                       "--cells",   input("barcodes.tsv.gz"),
                       "--peaks",   input("peaks.bed.gz"),
                       "--markers", input("markers.tsv.gz"),
                       "--genes",   input("genes.bed.gz"),
                       "--regions", input("regions.bed.gz"),
                       "--out",     out_.path()};
    arguments.insert(arguments.end(), options.begin(), options.end());
    ASSERT_TRUE(succeeded(run_cellwarp(arguments)));
  }

  /// Within `tolerance`, or with `is_relative` within that share of each column's largest value.
  void expect_matrix(const std::string& file, const std::string& table, double tolerance,
                     bool is_relative = false) const {
    const Tsv ours = result(file);
    const Tsv theirs = expected(table);
    ASSERT_EQ(ours.rows(), theirs.rows()) << table;
    ASSERT_EQ(ours.header().size(), theirs.header().size()) << table;
    for (const std::string& column : std::span(theirs.header()).subspan(1)) {
      const std::vector<double> values = theirs.numbers(column);
      const double largest = std::reduce(values.begin(), values.end(), 0.0,
                                         [](double a, double b) { return std::fmax(a, b); });
      for (Index row = 0; row < theirs.rows(); ++row) {
        const double value = ours.number(ours.find(theirs.row(row)[0]), column);
        ASSERT_EQ(std::isnan(value), std::isnan(values[row])) << table << ", row " << row;
        if (!std::isnan(value)) {
          ASSERT_NEAR(value, values[row], tolerance * (is_relative ? largest : 1))
              << table << ", " << column << ", row " << row;
        }
      }
    }
  }

  void expect_column(const std::string& file, const std::string& column, const std::string& table,
                     const std::string& their_column, double tolerance = 0) const {
    const Tsv ours = result(file);
    const Tsv theirs = expected(table);
    for (Index row = 0; row < theirs.rows(); ++row) {
      const Index our_row = ours.find(theirs.row(row)[0]);
      if (tolerance == 0 || theirs.text(row, their_column) == "NA") {
        ASSERT_EQ(ours.text(our_row, column), theirs.text(row, their_column))
            << column << ", row " << row;
      } else {
        ASSERT_NEAR(ours.number(our_row, column), theirs.number(row, their_column), tolerance)
            << column << ", row " << row;
      }
    }
  }

 private:
  std::string folder_;
  TemporaryFolder out_;
};

class WalkReference : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_WITHOUT_REFERENCE(); }
  const Case case_{GetParam()};
};

TEST_P(WalkReference, FlatWalkMatches) {
  case_.run({});
  case_.expect_matrix("label_edges.tsv.gz", "label_edges", 1e-6, true);
  case_.expect_matrix("influence.tsv.gz", "flat_cell_to_label", 1e-5, true);
  case_.expect_matrix("label_influence.tsv.gz", "flat_label_to_label", 1e-5, true);
  case_.expect_matrix("cell_scores.tsv.gz", "flat_cell_scores", 2e-5);
  case_.expect_matrix("region_scores.tsv.gz", "flat_region_z", 2e-5);
  case_.expect_column("cells.tsv", "label", "cell_labels", "flat");
  case_.expect_column("cells.tsv", "margin", "cell_labels", "flat_margin", 2e-5);
  // The logarithm magnifies the error of a margin of 2e-4.
  case_.expect_column("cells.tsv", "doublet_score", "cell_labels", "flat_doublet", 5e-3);
  case_.expect_column("regions.tsv", "flat", "region_labels", "flat");
  case_.expect_column("genes.tsv", "n_published_labels", "genes", "n_flat");
}

TEST_P(WalkReference, TreeWalkMatches) {
  case_.run({"--tree", case_.input("tree.nwk")});
  case_.expect_matrix("influence.tsv.gz", "tree_cell_to_label", 1e-5, true);
  case_.expect_matrix("cell_scores.tsv.gz", "tree_cell_scores", 2e-5);
  case_.expect_matrix("region_influence.tsv.gz", "tree_region_mean", 1e-5, true);
  case_.expect_matrix("region_z.tsv.gz", "tree_region_z", 2e-5);
  case_.expect_matrix("region_scores.tsv.gz", "tree_region_score", 1e-4);
  case_.expect_column("cells.tsv", "label", "cell_labels", "tree_leaf");
  case_.expect_column("cells.tsv", "node", "cell_labels", "tree");
  case_.expect_column("regions.tsv", "tree_specific", "region_labels", "tree_specific");
  case_.expect_column("regions.tsv", "tree_top", "region_labels", "tree_top");
  case_.expect_column("genes.tsv", "n_published_labels", "genes", "n_tree");
  case_.expect_column("genes.tsv", "max_l1", "genes", "max_l1", 1e-3);
  case_.expect_column("genes.tsv", "divergent_published", "genes", "divergent");
}

TEST_P(WalkReference, FiveStepsMatch) {
  case_.run({"--steps", "5"});
  case_.expect_matrix("influence.tsv.gz", "flat_cell_to_label_5steps", 1e-5, true);
}

TEST_P(WalkReference, EdgesFromBodiesAndFiltersMatch) {
  case_.run({"--marker-region", "body"});
  case_.expect_matrix("label_edges.tsv.gz", "label_edges_body", 1e-6, true);
  case_.run({"--filter", case_.input("filter.bed.gz"), "--filter-strength", "0.75"});
  case_.expect_matrix("label_edges.tsv.gz", "label_edges_filter", 1e-6, true);
}

INSTANTIATE_TEST_SUITE_P(, WalkReference, ::testing::Values("blood", "glia"),
                         [](const auto& test) { return test.param; });

TEST(GliaReference, TwoLabelSetsMatch) {
  SKIP_WITHOUT_REFERENCE();
  const Case glia("glia");
  glia.run({"--markers", glia.input("markers2.tsv.gz"), "--label-weight", "100,1000"});
  glia.expect_matrix("cell_scores.tsv.gz", "two_sets_cell_scores", 2e-5);
  glia.expect_column("label_edges.tsv.gz", "MGE-RG1", "label_edges2", "MGE-RG1", 1e-8);
}

TEST(BloodReference, UncertaintyAndTheBinomialTestMatch) {
  SKIP_WITHOUT_REFERENCE();
  const Case blood("blood");
  blood.run({});
  blood.expect_matrix("uncertain_pairs.tsv", "flat_uncertain_pairs", 0);
  blood.run({"--tree", blood.input("tree.nwk")});
  blood.expect_column("regions.tsv", "open_cells", "clade_test", "open_cells");
  blood.expect_column("regions.tsv", "binomial_label", "clade_test", "label");
  blood.expect_column("regions.tsv", "binomial_min_log_p", "clade_test", "min_log_p", 1e-4);
}

TEST(BloodReference, HomogeneityMatches) {
  SKIP_WITHOUT_REFERENCE();
  const Case blood("blood");
  blood.run({"--label-weight", "auto", "--weight-grid", "1,10,100,1000,1e4,1e5"});
  const std::vector<double> ours = blood.result("tuning.tsv").numbers("homogeneity");
  const std::vector<double> theirs = blood.expected("tuning").numbers("homogeneity");
  ASSERT_EQ(ours.size(), theirs.size());
  for (std::size_t i = 0; i < ours.size(); ++i) {
    EXPECT_NEAR(ours[i], theirs[i], 1e-4);
  }
}

TEST(BloodReference, RegionSetsMatchCellWalker2) {
  SKIP_WITHOUT_REFERENCE();
  const Case blood("blood");
  blood.run({"--tree", blood.input("tree.nwk"), "--region-sets", blood.input("region_sets.bed.gz"),
             "--set-weight", "100", "--no-self-loops", "--tree-down", "0.1", "--permutations",
             "50"});
  blood.expect_matrix("set_edges.tsv.gz", "v2_set_edges", 1e-6, true);
  blood.expect_matrix("set_influence.tsv.gz", "v2_set_to_label", 1e-5, true);

  const Tsv ours = blood.result("set_z.tsv.gz");
  const Tsv first = blood.expected("v2_set_z_run1");
  const Tsv second = blood.expected("v2_set_z_run2");
  std::vector<double> x;
  std::vector<double> y;
  for (const std::string& node : std::span(first.header()).subspan(1)) {
    for (Index row = 0; row < first.rows(); ++row) {
      x.push_back(ours.number(ours.find(first.row(row)[0]), node));
      y.push_back((first.number(row, node) + second.number(row, node)) / 2);
    }
  }
  const auto covariance = [](const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) -
           std::reduce(a.begin(), a.end()) * std::reduce(b.begin(), b.end()) / a.size();
  };
  EXPECT_GT(covariance(x, y) / std::sqrt(covariance(x, x) * covariance(y, y)), 0.95);
  EXPECT_NEAR(covariance(x, y) / covariance(y, y), 1, 0.2);
}

TEST(BloodReference, TheFactoredGraphKeepsThePeersLabels) {
  SKIP_WITHOUT_REFERENCE();
  const Case blood("blood");
  blood.run({"--tree", blood.input("tree.nwk"), "--graph", "factored"});
  const auto kept = [](const Words& ours, const Words& theirs) {
    return std::transform_reduce(ours.begin(), ours.end(), theirs.begin(), 0.0, std::plus(),
                                 std::equal_to()) /
           ours.size();
  };
  EXPECT_GT(kept(blood.result("cells.tsv").texts("label"),
                 blood.expected("cell_labels").texts("tree_leaf")),
            0.995);
  EXPECT_GT(kept(blood.result("regions.tsv").texts("tree_top"),
                 blood.expected("region_labels").texts("tree_top")),
            0.995);
}

}  // namespace
}  // namespace cellwarp::test
