#include "io/result_folder.hpp"

#include <gmock/gmock.h>

#include <fstream>

#include "cellwarp/errors.hpp"
#include "io/folder_names.hpp"
#include "support/files.hpp"

namespace cellwarp::io {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> listing(const std::string& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    names.push_back(entry.path().filename().string());
  }
  return names;
}

TEST(ResultFolder, ShowsResultsOnlyOnCommitAndKeepsOtherFiles) {
  const test::TemporaryFolder folder;
  const std::string genes = folder.write("out/genes.tsv", "old");
  folder.write("out/notes.txt", "mine");
  {
    ResultFolder results(folder.path("out"), {});
    std::ofstream(results.file("genes.tsv")) << "new";
    std::ofstream(results.file("B/pairs.tsv")) << "pairs";
    EXPECT_EQ(test::read_bytes(genes), "old");
    results.commit("genes.tsv");
  }
  EXPECT_EQ(test::read_bytes(genes), "new");
  EXPECT_EQ(test::read_bytes(folder.path("out/B/pairs.tsv")), "pairs");
  EXPECT_THAT(listing(folder.path("out")),
              ::testing::UnorderedElementsAre("B", "genes.tsv", "notes.txt"));
}

TEST(ResultFolder, LeavesNoTraceWithoutACommit) {
  const test::TemporaryFolder folder;
  const std::string genes = folder.write("earlier/genes.tsv", "old");
  for (const char* out : {"earlier", "new/nested/"}) {
    ResultFolder results(folder.path(out), {});
    std::ofstream(results.file("genes.tsv")) << "half";
  }
  EXPECT_THAT(listing(folder.path()), ::testing::ElementsAre("earlier"));
  EXPECT_THAT(listing(folder.path("earlier")), ::testing::ElementsAre("genes.tsv"));
  EXPECT_EQ(test::read_bytes(genes), "old");
}

TEST(ResultFolder, ClearsAwayAKilledRunButNotALiveOne) {
  const test::TemporaryFolder folder;
  const std::string abandoned = folder.write(".cellwarp-partial-abcdef/genes.tsv", "half");
  ResultFolder live(folder.path(), {});
  const std::string in_progress = live.file("genes.tsv");
  std::ofstream(in_progress) << "half";

  const ResultFolder another(folder.path(), {});
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(in_progress));
}

TEST(ResultFolder, RefusesToReplaceAnInputOrLeaveTheFolder) {
  const test::TemporaryFolder folder;
  const std::string input = folder.write("genes.tsv", "input");
  ResultFolder results(folder.path("."), {input});
  EXPECT_THROW(results.file("genes.tsv"), InputError);
  EXPECT_THROW(results.file("../pairs.tsv"), InputError);
  EXPECT_THROW(results.file("genes.tsv/pairs.tsv"), InputError);
  EXPECT_THROW(ResultFolder(input, {}), InputError);
  EXPECT_EQ(test::read_bytes(input), "input");
}

TEST(PathComponent, MakesAnyLabelOneVisibleName) {
  EXPECT_EQ(path_component("CD4+ T (naive)"), "CD4+ T (naive)");
  EXPECT_EQ(path_component("CD4/CD8"), "CD4_CD8");
  EXPECT_EQ(path_component(".."), "_.");
  EXPECT_EQ(path_component(""), "_");
}

TEST(FolderNames, NeitherEscapeNorCollide) {
  const std::vector<std::string> labels = {"../x",      "CD4/CD8",  "CD4_CD8",    "cd4_cd8",
                                           "CD4_CD8_2", "RUN.json", "report.html"};
  EXPECT_THAT(folder_names(labels),
              ::testing::ElementsAre("_._x", "CD4_CD8_3", "CD4_CD8", "cd4_cd8_4", "CD4_CD8_2",
                                     "RUN_json", "report_html"));

  const std::string stem(199, 'x');
  const std::vector<std::string> long_labels = {stem + "\u00e9 first", stem + "\u00e9 second"};
  EXPECT_THAT(folder_names(long_labels), ::testing::ElementsAre(stem, stem + "_2"));
}

}  // namespace
}  // namespace cellwarp::io
