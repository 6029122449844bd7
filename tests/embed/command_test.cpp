#include <gmock/gmock.h>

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

class EmbedCommand : public ::testing::Test {
 protected:
  test::Outcome run(const std::string& file, std::vector<std::string> more) const {
    more.insert(more.begin(), {"embed", file, "--out", folder.path("out")});
    return run_cellwarp(more);
  }
  std::string two_types() const {
    return folder.write("counts.tsv",
                        "cell\tg1\tg2\tg3\tunseen\na\t9\t1\t0\t0\nb\t0\t2\t8\t0\nc\t7\t1\t0\t0\n"
                        "d\t0\t1\t9\t0\n");
  }

  test::TemporaryFolder folder;
};

TEST_F(EmbedCommand, WritesCoordinatesThatKnnReads) {
  ASSERT_TRUE(succeeded(run(two_types(), {"--components", "2"})));
  EXPECT_THAT(Tsv(folder.path("out/features.tsv")).texts("selected"),
              ElementsAre("1", "1", "1", "0"));
  EXPECT_THAT(Tsv(folder.path("out/loadings.tsv.gz")).header(),
              ElementsAre("feature", "PC1", "PC2"));
  EXPECT_GT(Tsv(folder.path("out/components.tsv")).number(0, "variance_ratio"), 0.99);

  ASSERT_TRUE(succeeded(run_cellwarp(
      {"knn", folder.path("out/embedding.tsv.gz"), "-k", "1", "--out", folder.path("graph")})));
  EXPECT_THAT(Tsv(folder.path("graph/neighbors.tsv.gz")).texts("neighbor_1"),
              ElementsAre("2", "3", "0", "1"));
}

TEST_F(EmbedCommand, NumbersLsiComponentsFromTheSecond) {
  ASSERT_TRUE(succeeded(run(two_types(), {"--method", "lsi", "--components", "2"})));
  EXPECT_THAT(Tsv(folder.path("out/embedding.tsv.gz")).header(),
              ElementsAre("cell", "LSI2", "LSI3"));
}

TEST_F(EmbedCommand, RefusesLogValuesAndOptionsOfTheOtherMethod) {
  EXPECT_TRUE(refused(run(two_types(), {"--keep-first"}), {"--keep-first", "pca"}));
  const std::string logs =
      folder.write("logs.tsv", "cell\tg1\tg2\na\t0.69\t0\nb\t0\t1.1\nc\t2.3\t1.4\n");
  EXPECT_TRUE(refused(run(logs, {}), {"logs.tsv"}));
}

TEST_F(EmbedCommand, AgreesWithScanpyOnBloodCells) {
  SKIP_WITHOUT_REFERENCE();
  ASSERT_TRUE(
      succeeded(run(test::reference_file("hotspot/pbmc/counts.h5ad"), {"--top-features", "500"})));
  // What scanpy 1.11.5 gives for the calls in docs/embed.md.
  struct Expected {
    Index component;
    double variance;
    double first_cell;
  };
  const Expected expected[] = {{1, 48.29, 8.987162},
                               {2, 19.062702, -4.915284},
                               {10, 3.1790268, -1.5269116},
                               {50, 1.14163, -1.4349911}};
  const Tsv components(folder.path("out/components.tsv"));
  const Tsv scores(folder.path("out/embedding.tsv.gz"));
  for (const auto [component, variance, first_cell] : expected) {
    EXPECT_NEAR(components.number(component - 1, "variance"), variance, 1e-5 * variance);
    EXPECT_NEAR(scores.number(0, component), first_cell, 2e-3);
  }
}

}  // namespace
}  // namespace cellwarp
