// MatrixMarket, delimited text, fragments and sample sheets.

#include <fmt/format.h>

#include "cellwarp/dataset.hpp"
#include "core/random.hpp"
#include "hdf5_builder.hpp"
#include "support/counts.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string banner = "%%MatrixMarket matrix coordinate integer general\n";

class TextMatrices : public ::testing::Test {
 protected:
  TextMatrices() {
    folder.write("barcodes.tsv", "AC-1\nGT-1\n");
    folder.write("genes.tsv", "g1\tNA\ng2\tTBCE\ng3\tTBCE\n");
  }

  Matrix<float> read(const std::string& path, const DatasetOptions& options = {}) const {
    return to_dense(context, Dataset(context, path, options).counts());
  }
  Matrix<float> read_market(const std::string& content) const {
    return read(folder.write("matrix.mtx", content));
  }

  const TemporaryFolder folder;
  const Context context{{.device = "cpu", .threads = 3}};
};

TEST_F(TextMatrices, MatrixMarketReadsTheSameInAnyOrderAndOrientation) {
  for (const std::string& content :
       {banner + "3 2 3\n1 1 1\n3 1 2\n2 2 1\n",
        banner + "%\n\n2 3 5\r\n2 2 1\r\n1 3 1\r\n\r\n1 1 1\r\n2 1 0\r\n 1\t3  1",
        std::string(
            "%%matrixmarket MATRIX coordinate real general\n3 2 3\n1 1 1.0\n3 1 2e+00\n2 2 1\n"),
        std::string(
            "%%MatrixMarket matrix coordinate pattern general\n3 2 4\n1 1\n3 1\n2 2\n3 1\n")}) {
    EXPECT_THAT(read_market(content).values(), ElementsAre(1, 0, 2, 0, 1, 0)) << content;
  }
  const Dataset dataset(context, folder.path());
  EXPECT_THAT(dataset.features().names, ElementsAre("g1", "g2", "g3"));
  EXPECT_THAT(dataset.features().symbols, ElementsAre("NA", "TBCE", "TBCE"));
}

TEST_F(TextMatrices, LargeShuffledMatrixMarketKeepsEveryEntry) {
  const Matrix<float> expected = random_counts(900, 700, 0.6);
  std::vector<std::string> lines;
  for (Index k = 0; k < expected.size(); ++k) {
    if (expected.data()[k] != 0) {
      lines.push_back(fmt::format("{} {} {}\n", k / 700 + 1, k % 700 + 1, expected.data()[k]));
    }
  }
  const DatasetOptions names = {
      .cell_names =
          folder.write("c", fmt::format("barcode\n{}", fmt::join(numbered_names("c ", 900), "\n"))),
      .feature_names =
          folder.write("f", fmt::format("{}", fmt::join(numbered_names("f", 700), "\n")))};
  const auto read_lines = [&] {
    return read(folder.write("m", fmt::format("{}900 700 {}\n{}", banner, lines.size(),
                                              fmt::join(lines, ""))),
                names);
  };
  EXPECT_TRUE(read_lines() == expected);
  std::ranges::reverse(lines);
  std::ranges::stable_sort(
      lines, {}, [](const std::string& line) { return std::hash<std::string>()(line) % 1024; });
  EXPECT_TRUE(read_lines() == expected);
  lines[350'000] = "1 701 1\n";
  EXPECT_THAT(read_lines, refuses_with("line 350003: expected a row from 1 to 900"));
}

TEST_F(TextMatrices, MatrixMarketKeepsItsOrientationForAnyThreadCount) {
  folder.write("barcodes.tsv", fmt::format("{}", fmt::join(numbered_names("c", 40), "\n")));
  std::string content = banner + "3 40 120\n";
  for (int entry = 0; entry < 120; ++entry) {
    content += fmt::format("{} {} 1\n", entry % 3 + 1, entry / 3 + 1);
  }
  const std::string path = folder.write("matrix.mtx", content);
  for (const int threads : {1, 40}) {
    const Context threaded({.device = "cpu", .threads = threads});
    EXPECT_EQ(Dataset(threaded, path).counts().shape().axis, Axis::cells);
  }
}

TEST_F(TextMatrices, BadMatrixMarketIsNamed) {
  EXPECT_THAT([&] { read_market(banner + "3 2 9000000000000\n1 1 1\n"); },
              refuses_with("but the file has 1"));
  EXPECT_THAT([&] { read_market(banner + "3 2 1\n0 1 1\n"); }, refuses_with("line 3"));
  EXPECT_THAT([&] { read_market(banner + "3 2 1\n1 1"); },
              refuses_with("and a value, but found '1 1'"));
  EXPECT_THAT([&] { read_market(banner + "3 2 1\n1 1 0.5\n"); }, refuses_with("not counts"));
  EXPECT_THAT([&] { read_market(banner + "4 2 0\n"); }, refuses_with("names 3 features"));
  EXPECT_THAT([&] { read_market("%%MatrixMarket matrix array real general\n3 2\n"); },
              refuses_with("coordinate"));

  const std::string square =
      folder.write("square", "%%MatrixMarket matrix coordinate integer symmetric\n2 2 1\n2 1 5\n");
  DatasetOptions options = {.cell_names = folder.path("barcodes.tsv"),
                            .feature_names = folder.write("p.bed", "1\t0\t5\n1\t7\t9\n")};
  EXPECT_THAT([&] { read(square, options); }, refuses_with("--rows"));
  options.rows = Axis::cells;
  EXPECT_THAT(read(square, options).values(), ElementsAre(0, 5, 5, 0));
}

TEST_F(TextMatrices, DamagedMatrixMarketIsRefusedOrStillValid) {
  const std::string whole = banner + "3 2 3\n1 1 1\n3 1 2\n2 2 1\n";
  constexpr std::string_view alphabet = "0123456789 \n\r-.e%";
  Random random(1);
  int refused = 0;
  for (int trial = 0; trial < 300; ++trial) {
    std::string text = whole;
    text[banner.size() + random.below(whole.size() - banner.size())] =
        alphabet[random.below(alphabet.size())];
    try {
      EXPECT_EQ(read_market(text).size(), 6);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 150);
}

TEST_F(TextMatrices, EmptyDropletsAreFlagged) {
  folder.write("genes.tsv", fmt::format("{}", fmt::join(numbered_names("g", 1000), "\n")));
  read_market(banner + "1000 2 1\n5 1 1\n");
  EXPECT_THAT(context.log().notices, Contains(HasSubstr("empty droplets")));
}

TEST_F(TextMatrices, TablesAreOrientedByTheirNamesOrNotAtAll) {
  for (const char* content :
       {"gene,a,b\nx,1,0\ny,0,1\nz,2,0\n", "x\ty\tz\nAAACGAGTTACG-1\t1\t0\t2\nb\t0\t1\t0\n"}) {
    EXPECT_THAT(read(folder.write("t", content)).values(), ElementsAre(1, 0, 2, 0, 1, 0));
  }
  const std::string unclear = folder.write("t", ",a,b\nx,1,2\n");
  EXPECT_THAT([&] { read(unclear); }, refuses_with("--rows"));
  EXPECT_EQ(read(unclear, {.rows = Axis::features}).rows(), 2);
  EXPECT_THAT([&] { read(folder.write("t", "gene,a\nx,1\ny,NA\n")); }, refuses_with("row 'y'"));
}

TEST_F(TextMatrices, CellMetadataIsJoinedByName) {
  const std::string matrix = folder.write("matrix.mtx", banner + "3 2 0\n");
  const auto donors = [&](const std::string& table) {
    return Dataset(context, matrix, {.cell_table = folder.write("obs", table)})
        .cell_column("donor")
        .labels();
  };
  EXPECT_THAT(donors("cell,donor\nGT-1,7\nother,1\nAC-1,007\n"), ElementsAre("007", "7"));
  EXPECT_THAT(donors("Donor\tBarcode\n7\tGT-1\n"), ElementsAre("", "7"));
  EXPECT_THAT(donors("cell;donor\nAC-1;K\xf6ln\nGT-1;K\u00f6ln\n"), ::testing::Each("K\u00f6ln"));
  EXPECT_THAT(donors("cell,donor\nAC-1\u00a0,a\u00a0b\nGT-1,a b\n"), ::testing::Each("a b"));
  EXPECT_THAT([&] { donors("cell,donor\nAC.1,7\n"); },
              refuses_with("'AC-1' and 'AC.1' differ only"));
  folder.write("barcodes.tsv", "AC-1\nAC-1\n");
  EXPECT_THAT([&] { donors("cell,donor\nAC-1,7\n"); },
              refuses_with("several cells are named 'AC-1'"));
}

TEST_F(TextMatrices, FragmentsCountTheirCutSitesInsidePeaks) {
  const std::string fragments =
      folder.write("fragments",
                   "# reference\n"
                   "chr1\t50\t100\tAC-1\t9\n"   // Ends just before the first peak.
                   "chr1\t50\t101\tAC-1\t9\n"   // Ends on its first base.
                   "chr1\t99\t201\tAC-1\t9\n"   // Spans it, and ends in the second.
                   "chr1\t100\t200\tGT-1\t9\n"  // Lies within it.
                   "chr1\t120\t130\tTT-1\t9\n"
                   "chr2\t120\t130\tGT-1\t9\n");
  DatasetOptions options = {.cell_names = folder.path("barcodes.tsv"),
                            .feature_names = folder.write("peaks", "1\t100\t200\n1\t200\t300\n")};
  EXPECT_THAT(read(fragments, options).values(), ElementsAre(1, 1, 2, 0));
  EXPECT_THAT([&] { read(fragments, {.cell_names = options.cell_names}); },
              refuses_with("--peaks"));
  options.feature_names = folder.write("peaks", "7\t100\t200\n");
  EXPECT_THAT([&] { read(fragments, options); }, refuses_with("lacks the chromosome"));
  options.cell_names = folder.write("cells", "AC\n");
  EXPECT_THAT([&] { read(fragments, options); }, refuses_with("by a suffix"));
}

TEST_F(TextMatrices, LibrariesAreJoinedOnTheFeaturesThatAllHave) {
  folder.write("matrix.mtx", banner + "3 2 3\n1 1 1\n3 1 2\n2 2 1\n");
  folder.write("second.csv", "gene,AC-1\ng3,7\ng9,8\ng1,5\n");
  const Dataset dataset(
      context, folder.write("sheet", "Donor;Library;Path\n007;one;matrix.mtx\n7;two;second.csv\n"));
  EXPECT_THAT(dataset.cell_names(), ElementsAre("one:AC-1", "one:GT-1", "two:AC-1"));
  EXPECT_THAT(dataset.features().names, ElementsAre("g1", "g3"));
  EXPECT_THAT(to_dense(context, dataset.counts()).values(), ElementsAre(1, 2, 0, 0, 5, 7));
  EXPECT_THAT(dataset.cell_column("donor").labels(), ElementsAre("007", "007", "7"));
  EXPECT_THAT(dataset.cell_column("library").labels(), ElementsAre("one", "one", "two"));

  const DatasetOptions with_table = {.cell_table = folder.write("obs", "cell,DONOR\none:AC-1,x\n")};
  EXPECT_THAT(Dataset(context, folder.path("sheet"), with_table).cell_column("Donor").labels(),
              ElementsAre("x", "", ""));

  folder.write("a", "peak,c\nchr1:1-5,1\nchr1:7-9,1\n");
  folder.write("b", "peak,c\nchr1:1-5,1\nchr1:7-10,1\n");
  EXPECT_THAT([&] { read(folder.write("sheet", "library,path\na,a\nb,b\n")); },
              refuses_with("different peaks"));
  EXPECT_THAT([&] { read(folder.write("sheet", "library,path\na,sheet\n")); },
              refuses_with("another sample sheet"));
}

}  // namespace
}  // namespace cellwarp::test
