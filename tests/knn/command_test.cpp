#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "cellwarp/neighbor_table.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp {
namespace {

using test::refused;
using test::run_cellwarp;
using test::succeeded;
using test::Tsv;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string coordinates = "cell\tx\ty\na\t0.5\t0\nb\t3.5\t4\nc\t1.5\t0\nd\t0.5\t-2\n";
const std::string counts = "cell\tg1\tg2\na\t1\t0\nb\t3\t4\nc\t1\t2\nd\t5\t2\n";
const std::vector<std::string> cells = {"a", "b", "c", "d"};

class KnnCommand : public ::testing::Test {
 protected:
  test::Outcome run(const std::string& file, std::vector<std::string> more = {"-k", "2"}) const {
    more.insert(more.begin(), {"knn", file, "--out", folder.path("out")});
    return run_cellwarp(more);
  }
  test::Outcome run_with_latent(const std::string& table) const {
    return run(folder.write("counts.tsv", counts),
               {"-k", "2", "--latent", folder.write("z.csv", table)});
  }
  std::string neighbors_path() const { return folder.path("out/neighbors.tsv.gz"); }

  std::string table_refusal(const std::string& table, bool with_distances = false) const {
    try {
      read_neighbors(context, folder.write("graph.tsv", table), cells, with_distances);
    } catch (const InputError& error) {
      return error.what();
    }
    return "accepted";
  }

  test::TemporaryFolder folder;
  Context context{{.device = "cpu"}};
};

TEST_F(KnnCommand, WritesTablesThatReadBack) {
  ASSERT_TRUE(succeeded(run(folder.write("xy.tsv", coordinates))));
  EXPECT_EQ(test::read_text(neighbors_path()),
            "cell\tneighbor_1\tneighbor_2\na\t2\t3\nb\t2\t0\nc\t0\t3\nd\t0\t2\n");
  EXPECT_THAT(test::read_text(folder.path("out/run.json")), HasSubstr("\"knn\":"));

  const NeighborGraph graph = read_neighbors(context, neighbors_path(), cells, true);
  EXPECT_THAT(graph.indices.values(), ::testing::ElementsAreArray({2, 3, 2, 0, 0, 3, 0, 2}));
  EXPECT_EQ(graph.distances(1, 1), 5);
  EXPECT_NEAR(graph.distances(3, 1), std::sqrt(5.0), 1e-6);
}

TEST_F(KnnCommand, TakesCoordinatesAsPeopleSaveThem) {
  const std::string forms[] = {
      "0.5 0\n3.5 4\n1.5 0\n0.5 -2\n",
      "x,y\n0.5,0\n3.5,4\n1.5,0\n0.5,-2\n",
      ",0,1\n0,0.5,0\n1,3.5,4\n2,1.5,0\n3,0.5,-2\n",
      "0,1\n0.5,0\n3.5,4\n1.5,0\n0.5,-2\n",
      "a,0.5,0\nb,3.5,4\nc,1.5,0\nd,0.5,-2\n",
      "My cells\n\ncell;x;y\r\na;0,5;0\r\nb;3,5;4\r\nc;1,5;0\r\nd;0,5;-2\r\n"};
  for (const std::string& form : forms) {
    ASSERT_TRUE(succeeded(run(folder.write("xy.CSV", form)))) << form;
    const Tsv distances(folder.path("out/distances.tsv.gz"));
    ASSERT_EQ(distances.rows(), 4) << form;
    EXPECT_EQ(distances.number(1, "distance_2"), 5) << form;
  }
}

TEST_F(KnnCommand, MatchesALatentTableToTheCellsByName) {
  ASSERT_TRUE(
      succeeded(run_with_latent("id,x,y\nd,0.5,-2\nother,1,1\nb,3.5,4\na,0.5,0\nc,1.5,0\n")));
  EXPECT_THAT(Tsv(neighbors_path()).row(1), ElementsAre("b", "2", "0"));

  EXPECT_TRUE(refused(run_with_latent("id,x\na,1\nb,2\nd,3\n"), {"z.csv", "'c'"}));
  EXPECT_TRUE(
      refused(run_with_latent("id,x\na,1\nb,2\nc,3\nd,4\nb,5\n"), {"z.csv", "'b'", "two rows"}));
  EXPECT_TRUE(
      refused(run_with_latent("id,x\nw,1\nx,2\ny,3\nz,4\n"), {"z.csv", "none of the cells"}));
  EXPECT_TRUE(refused(run_with_latent("x,y\n0.5,1\n0.7,2\n"), {"z.csv", "2 rows", "4 cells"}));
}

TEST_F(KnnCommand, RefusesBadInputAndWritesNothing) {
  EXPECT_TRUE(
      refused(run(folder.write("xy.tsv", coordinates + "e\t1\tNA\n")), {"xy.tsv", "'e'", "NaN"}));
  EXPECT_TRUE(refused(run(folder.write("xy.tsv", coordinates), {"-k", "4"}), {"xy.tsv", "1 to 3"}));
  EXPECT_TRUE(refused(run(folder.path("absent.h5ad"), {"--latent", "X_pca"}), {"absent.h5ad"}));
  EXPECT_FALSE(std::filesystem::exists(neighbors_path()));
}

TEST_F(KnnCommand, ReadsNeighboursWithoutHeaderOrNames) {
  const NeighborGraph graph =
      read_neighbors(context, folder.write("bare.tsv", "1\t2\n0\t2\n3\t1\n2\t0\n"), cells);
  EXPECT_THAT(graph.indices.values(), ::testing::ElementsAreArray({1, 2, 0, 2, 3, 1, 2, 0}));
  EXPECT_TRUE(graph.distances.empty());
}

TEST_F(KnnCommand, RefusesNeighboursThatDoNotFitTheCells) {
  const std::string start = "cell\tn1\tn2\na\t1\t2\nb\t0\t2\nc\t0\t1\n";
  EXPECT_THAT(table_refusal(start), HasSubstr("3 rows"));
  EXPECT_THAT(table_refusal(start + "e\t0\t1\n"), HasSubstr("row 4 is for 'e'"));
  EXPECT_THAT(table_refusal(start + "d\t0\t4\n"), HasSubstr("of cell 'd' is 4"));
  EXPECT_THAT(table_refusal(start + "d\t0\tNA\n"), HasSubstr("no row number"));
  EXPECT_THAT(table_refusal(start + "d\t3\t0\n"), HasSubstr("the cell itself"));
  EXPECT_THAT(table_refusal(start + "d\t1\t1\n"), HasSubstr("twice"));
  EXPECT_THAT(table_refusal(start + "d\t0\t1\n", true), HasSubstr("distances.tsv.gz"));
}

TEST_F(KnnCommand, FindsHotspotsNeighboursOnRealData) {
  SKIP_WITHOUT_REFERENCE();
  for (const auto& [name, key] : {std::pair{"pbmc", "X_pca"}, {"slideseq", "spatial"}}) {
    const std::string input = test::reference_file(fmt::format("hotspot/{}/counts.h5ad", name));
    ASSERT_TRUE(succeeded(run(input, {"--latent", key})));
    const Tsv found(neighbors_path());
    const Tsv expected(test::reference_file(fmt::format("hotspot/{}/neighbors.tsv.gz", name)),
                       false);
    ASSERT_EQ(found.rows(), expected.rows());
    for (Index i = 0; i < found.rows(); ++i) {
      ASSERT_TRUE(std::ranges::is_permutation(std::span(found.row(i)).subspan(1), expected.row(i)))
          << name << ", cell " << i;
    }
    EXPECT_TRUE(refused(run(input, {}), {"--latent", key}));
    EXPECT_TRUE(refused(run(input, {"--latent", "X_absent"}), {"X_absent", key}));
  }
}

}  // namespace
}  // namespace cellwarp
