#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "cellwarp/population_counts.hpp"
#include "studies.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;

class AbundanceCommand : public ::testing::Test {
 protected:
  AbundanceCommand() {
    const PopulationTree tree = lineage_tree(2, 2);
    const SampleDesign design = case_control_design(8);
    const Matrix<double> values =
        draw_study(tree, design, quiet_parameters(tree, design, 1), 500, 1).counts;
    for (Index sample = 0; sample < 8; ++sample) {
      const std::string& name = design.samples[sample];
      samples +=
          fmt::format("{}\t{}\t{}\t{}\n", name, sample % 2, "abc"[sample % 3], 1 - sample % 2);
      wide += fmt::format("{};{}\r\n", name, fmt::join(values.row(sample), ";"));
      for (Index leaf = 0; leaf < 4; ++leaf) {
        counts += fmt::format("{}\tP{}\t{}\n", name, leaf, values(sample, leaf));
      }
    }
  }

  Outcome run(const std::vector<std::string>& more = {}) {
    std::vector<std::string> arguments = {"abundance", "--formula", formula, "--out", out()};
    for (const auto& [name, text] :
         {std::pair{"counts", counts}, {"samples", samples}, {"hierarchy", tree}}) {
      arguments.insert(arguments.end(), {std::string("--") + name, folder.write(name, text)});
    }
    arguments.insert(arguments.end(), more.begin(), more.end());
    return run_cellwarp(arguments);
  }

  std::string posterior() {
    EXPECT_TRUE(succeeded(run({"--no-checks", "--chains", "8"})));
    return read_text(out("posterior.tsv"));
  }

  std::string out(const std::string& name = "") const { return folder.path("out/" + name); }

  TemporaryFolder folder;
  std::string formula = "~ case";
  std::string counts = "sample\tpopulation\tcount\n";
  std::string wide = "Cells per sample\r\n\r\nid;P0;P1;P2;P3\r\n";
  std::string samples = "sample\tcase\tgroup\tcontrol\n";
  std::string tree = "population\tlevel1\tlevel2\nP0\tL0\tP0\nP1\tL0\tP1\nP2\tL1\tP2\nP3\tL1\tP3\n";
};

TEST_F(AbundanceCommand, WritesThePosteriorChecksAndDraws) {
  ASSERT_TRUE(succeeded(run({"--draws", "--contrast", "back: case=0 vs case=1"})));
  const Tsv rows(out("posterior.tsv"));
  const Tsv draws(out("draws.tsv.gz"));
  ASSERT_EQ(draws.header().size(), 2 + rows.rows());
  double sum = 0;
  for (Index draw = 0; draw < draws.rows(); ++draw) {
    sum += draws.number(draw, "log_share[1,L0]");
    ASSERT_EQ(draws.number(draw, "lfc_total[back,2,P1]"),
              -draws.number(draw, "lfc_total[case,2,P1]"));
  }
  EXPECT_NEAR(sum / static_cast<double>(draws.rows()), rows.number(0, "mean"), 1e-6);
  EXPECT_EQ(Tsv(out("predictive.tsv")).rows(), 6 * 4 * 2);
  EXPECT_THAT(Tsv(out("nodes.tsv")).texts("parent"),
              ElementsAre("root", "root", "L0", "L0", "L1", "L1"));
}

TEST_F(AbundanceCommand, OtherLayoutsGiveTheSameBytes) {
  const std::string expected = posterior();
  counts = wide;
  tree = "((P0:1,P1:1)L0:1,(P2,P3)L1);\n";
  EXPECT_EQ(posterior(), expected);
  tree = "Lineage,Type\nL0,P0\nL0,P1\n\nL1,P2\nL1,P3\n";
  EXPECT_EQ(posterior(), expected);
}

TEST_F(AbundanceCommand, NamesAPopulationMissingFromTheTree) {
  counts += "S000\tNK\t4\n";
  EXPECT_TRUE(refused(run(), {"hierarchy", "'NK'"}));
}

TEST_F(AbundanceCommand, NamesANodeWithTwoParents) {
  tree += "P1\tL1\tP1\n";
  EXPECT_TRUE(refused(run(), {"hierarchy", "line 6", "'P1'", "two parents", "'L0'", "'L1'"}));
  tree = "((P0,P1)L0,(P2,P3,P1)L1);";
  EXPECT_TRUE(refused(run(), {"hierarchy", "'P1'", "'L0'", "'L1'"}));
}

TEST_F(AbundanceCommand, NamesACountThatIsNoWholeNumberOrRepeats) {
  const std::string good = counts;
  for (const std::string value : {"-3", "0.25", "NA"}) {
    counts = good + "S000\tP9\t" + value + "\n";
    EXPECT_TRUE(refused(run(), {"counts", "line 34", "'S000'", "'P9'", value}));
  }
  counts = good + "S000\tP0\t5\n";
  EXPECT_TRUE(refused(run(), {"line 34", "second time"}));
}

TEST_F(AbundanceCommand, NamesTheColumnThatMakesTheRankDeficient) {
  formula = "~ case + control";
  EXPECT_TRUE(refused(run(), {"deficient rank", "'control'", "'case'"}));
}

TEST_F(AbundanceCommand, RefusesWhatItCannotFit) {
  EXPECT_TRUE(refused(run({"--contrast", "x: age=1 vs age=0"}), {"age=0", "'case'"}));
  EXPECT_TRUE(refused(run({"--neighborhoods"}), {"--cells", "--latent"}));
  EXPECT_TRUE(refused(run({"--chains", "12"}), {"12 chains", "multiple of 8"}));
  formula = "~ case + (1 + case|group)";
  EXPECT_TRUE(refused(run(), {"(1|donor)"}));
  counts += "S999\tP0\t4\n";
  EXPECT_TRUE(refused(run(), {"samples", "'S999'"}));
}

TEST_F(AbundanceCommand, LeavesNoTableIfTheFitDoesNotConverge) {
  const Outcome outcome = run({"--max-draws", "20"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ::testing::HasSubstr("did not converge"));
  EXPECT_FALSE(std::filesystem::exists(out("posterior.tsv")));
}

TEST_F(AbundanceCommand, AContrastSetsFactorsAndTheirInteractions) {
  formula = "~ case * group";
  const SampleTable table = read_sample_table(folder.write("samples", samples));
  Design design;
  make_sample_design(Context({.device = "cpu"}), Formula(formula), table, "", design);
  const AbundanceContrast contrast =
      parse_abundance_contrast(design, "x: group=c, case=1 vs group=b");
  EXPECT_EQ(contrast.name, "x");
  EXPECT_THAT(contrast.to, ElementsAre(1, 0, 1, 0, 1));
  EXPECT_THAT(contrast.from, ElementsAre(::testing::IsNan(), 1, 0, 0.5, 0));
}

TEST(PopulationTree, PadsShortBranchesAndNamesUnnamedNodes) {
  const TemporaryFolder folder;
  for (const char* text : {"(((a,b)99,(c,d)99)T,e);",
                           "population,l1,l2\na,T,a..b\nb,T,a..b\nc,T,c..d\nd,T,c..d\ne,,\n"}) {
    const PopulationTree tree = read_population_tree(folder.write("tree", text));
    std::vector<std::string> edges;
    for (Index node = 1; node < tree.size(); ++node) {
      edges.push_back(tree[tree[node].parent].name + ">" + tree[node].name);
    }
    EXPECT_THAT(edges, ElementsAre("root>T", "root>e", "T>a..b", "T>c..d", "e>e", "a..b>a",
                                   "a..b>b", "c..d>c", "c..d>d", "e>e"));
  }
}

TEST(AbundanceOfCells, CountsThemAndTestsTheirNeighbourhoods) {
  const TemporaryFolder folder;
  ASSERT_TRUE(succeeded(run_cellwarp({"simulate", "--rna", "--donors", "12", "--cells", "3000",
                                      "--genes", "200", "--out", folder.path()})));
  const auto run = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(),
                     {"abundance", "--cells", folder.path("rna.h5ad"), "--sample", "donor",
                      "--population", "cell_type", "--out", folder.path("out")});
    return run_cellwarp(arguments);
  };
  ASSERT_TRUE(succeeded(run({"--formula", "~ condition"})));
  const Tsv counts(folder.path("out/fitted_counts.tsv"));
  double cells = 0;
  for (Index sample = 0; sample < counts.rows(); ++sample) {
    for (Index column = 1; column < std::ssize(counts.header()); ++column) {
      cells += counts.number(sample, column);
    }
  }
  EXPECT_EQ(cells, 3000);
  EXPECT_TRUE(refused(run({"--formula", "~ cell_type"}), {"'cell_type'", "differs between"}));

  ASSERT_TRUE(succeeded(run({"--formula", "~ condition + age", "--neighborhoods", "--latent",
                             "X_pca", "--test", "condition"})));
  const Tsv tests(folder.path("out/neighborhoods.tsv"));
  EXPECT_GT(tests.rows(), 100);
  double members = 0;
  for (Index row = 0; row < tests.rows(); ++row) {
    members += tests.number(row, "cells");
    EXPECT_NEAR(std::log10(tests.number(row, "pval")), tests.number(row, "log10_pval"), 1e-5);
    EXPECT_GT(tests.number(row, "fdr_parent"), 0.05);
  }
  EXPECT_EQ(Tsv(folder.path("out/neighborhood_cells.tsv.gz")).rows(), members);
}

}  // namespace
}  // namespace cellwarp::test
