#include <fmt/core.h>
#include <gmock/gmock.h>
#include <hdf5.h>

#include <numbers>

#include "core/random.hpp"
#include "hotspot/ring_study.hpp"
#include "io/h5ad_writer.hpp"
#include "support/command_line.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/naive_residuals.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

void add_attribute(hid_t group, const char* name, hid_t type, hid_t space, const void* values) {
  const hid_t attribute = H5Acreate2(group, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
  H5Awrite(attribute, type, values);
  H5Aclose(attribute);
  H5Sclose(space);
}

template <class T>
void add_array(hid_t group, const char* name, hid_t type, const Array<T>& values) {
  const hsize_t size = values.size();
  const hid_t space = H5Screate_simple(1, &size, nullptr);
  const hid_t array = H5Dcreate2(group, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
  H5Dwrite(array, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data());
  H5Dclose(array);
  H5Sclose(space);
}

/// Stores a matrix under a path such as `obsp/distances`, as scanpy does.
void add_sparse(const std::string& path, const std::string& element, const SparseMatrix& matrix) {
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT);
  const hid_t links = H5Pcreate(H5P_LINK_CREATE);
  H5Pset_create_intermediate_group(links, 1);
  const hid_t group = H5Gcreate2(file, element.c_str(), links, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t text = H5Tcopy(H5T_C_S1);
  H5Tset_size(text, H5T_VARIABLE);
  const char* encoding = "csr_matrix";
  add_attribute(group, "encoding-type", text, H5Screate(H5S_SCALAR), &encoding);
  const Index shape[] = {matrix.rows(), matrix.cols};
  const hsize_t axes = 2;
  add_attribute(group, "shape", H5T_NATIVE_INT64, H5Screate_simple(1, &axes, nullptr), shape);
  add_array(group, "indptr", H5T_NATIVE_INT64, matrix.offsets);
  add_array(group, "indices", H5T_NATIVE_INT32, matrix.indices);
  add_array(group, "data", H5T_NATIVE_FLOAT, matrix.values);
  H5Tclose(text);
  H5Gclose(group);
  H5Pclose(links);
  H5Fclose(file);
}

/// Three planted programs of eight genes, 16 genes without a pattern and an empty one, in a file.
class RingFile {
 protected:
  static constexpr Index cells = 300;

  RingFile() {
    study_.genes.end_row();
    Random random(4);
    for (Index cell = 0; cell < cells; ++cell) {
      latent_(cell, 0) = static_cast<float>(std::cos(study_.angles[cell]) + 0.02 * random.normal());
      latent_(cell, 1) = static_cast<float>(std::sin(study_.angles[cell]) + 0.02 * random.normal());
    }
    write_counts();
  }

  void write_counts() const {
    Vector third;
    for (const double angle : study_.angles) {
      third.push_back(std::floor(angle * 1.5 / std::numbers::pi + 1e-9));
    }
    const std::vector<Column> columns = {{"total", study_.depth}, {"third", third}};
    io::write_h5ad(host_, counts_, {study_.counts(), names_, numbered("g", 41), columns, latent_});
  }

  Outcome run(std::vector<std::string> words, const std::string& out = "out") const {
    words.insert(words.begin(), {"hotspot", counts_, "--depth", "total", "--min-module-genes", "5",
                                 "--out", folder_.path(out)});
    return run_cellwarp(words);
  }

  Tsv result(const std::string& name, const std::string& out = "out") const {
    return Tsv(folder_.path(out + "/" + name));
  }

  void expect_planted_modules() const {
    const Tsv modules = result("modules.tsv");
    const auto module_of = [&](Index gene) {
      return modules.number(modules.find("g" + std::to_string(gene)), "module");
    };
    for (Index gene = 0; gene < 24; ++gene) {
      EXPECT_EQ(module_of(gene), module_of(gene / 8 * 8));
    }
    EXPECT_THAT((Vector{module_of(0), module_of(8), module_of(16)}),
                ::testing::UnorderedElementsAre(1, 2, 3));
  }

  Context host_{{.device = "cpu"}};
  RingStudy study_{{.cells = cells, .programs = 3}};
  Matrix<float> latent_{cells, 2};
  std::vector<std::string> names_ = numbered("cell", cells);
  TemporaryFolder folder_;
  std::string counts_ = folder_.path("counts.h5ad");
};

class HotspotOnDevices : public DeviceTest, protected RingFile {};

TEST_P(HotspotOnDevices, FindsThePlantedModulesAndScoresThem) {
  ASSERT_TRUE(succeeded(run({"--latent", "X_pca", "--device", device()})));
  expect_planted_modules();

  const Tsv genes = result("genes.tsv");
  EXPECT_TRUE(std::ranges::is_sorted(std::span<const double>(genes.numbers("Z")).first(40),
                                     std::greater()));
  EXPECT_THAT(genes.row(40),
              ElementsAre("g40", "NA", "NA", "NA", "NA", "NA", "NA", "NA", "NA", "0", "constant"));
  EXPECT_EQ(result("modules.tsv").rows(),
            std::ranges::count_if(genes.numbers("fdr"), [](double fdr) { return fdr < 0.05; }));

  const Tsv modules = result("modules.tsv");
  const Vector scores =
      result("module_scores.tsv.gz").numbers(modules.text(modules.find("g0"), "module"));
  EXPECT_LT(study_.angles[std::ranges::max_element(scores) - scores.begin()], 2.1);
  const std::string record = read_text(folder_.path("out/run.json"));
  for (const char* stage : {"\"knn\"", "\"autocorrelation\"", "\"pairs\"", "\"modules\""}) {
    EXPECT_THAT(record, HasSubstr(stage));
  }
}

INSTANTIATE_ON_ALL_DEVICES(HotspotOnDevices);

class HotspotCommand : public ::testing::Test, protected RingFile {
 protected:
  void expect_same_z(const std::vector<std::string>& a, const std::vector<std::string>& b) const {
    ASSERT_TRUE(succeeded(run(a, "a")));
    ASSERT_TRUE(succeeded(run(b, "b")));
    const Tsv first = result("genes.tsv", "a");
    const Tsv second = result("genes.tsv", "b");
    for (Index row = 0; row < 40; ++row) {
      const double z = first.number(row, "Z");
      EXPECT_NEAR(second.number(second.find(first.text(row, "gene")), "Z"), z, scaled(1e-5, z));
    }
  }

  /// With its rows in reverse, and its columns not.
  std::string distance_table() const {
    std::string text = "cell";
    for (const std::string& name : names_) {
      text += "," + name;
    }
    for (Index i = cells - 1; i >= 0; --i) {
      text += "\n" + names_[i];
      for (Index j = 0; j < cells; ++j) {
        text += fmt::format(",{}", std::hypot(double{latent_(i, 0)} - latent_(j, 0),
                                              double{latent_(i, 1)} - latent_(j, 1)));
      }
    }
    return folder_.write("distances.csv", text);
  }

  /// A clade for each fifteenth of the ring.
  std::string lineage() const {
    std::vector<std::string> clades(15);
    for (Index cell = 0; cell < cells; ++cell) {
      clades[static_cast<Index>(study_.angles[cell] * 7.5 / std::numbers::pi + 1e-9)] +=
          "," + names_[cell];
    }
    std::string text;
    for (const std::string& clade : clades) {
      text += ",(" + clade.substr(1) + ")";
    }
    return folder_.write("tree.nwk", "(" + text.substr(1) + ");");
  }
};

TEST_F(HotspotCommand, EverySourceOfTheSameNeighborsGivesTheSameZ) {
  const SparseMatrix nearest = neighbor_distances(nearest_neighbors(host_, latent_), 30);
  add_sparse(counts_, "obsp/distances", nearest);
  add_sparse(counts_, "obsp/connectivities", gaussian_weights(host_, nearest));
  ASSERT_TRUE(
      succeeded(run_cellwarp({"knn", counts_, "--latent", "X_pca", "--out", folder_.path("knn")})));

  const std::vector<std::vector<std::string>> sources = {
      {"--distances", "distances"},
      {"--distances", distance_table()},
      {"--graph", "connectivities"},
      {"--neighbors", folder_.path("knn/neighbors.tsv.gz")}};
  for (std::vector<std::string> source : sources) {
    SCOPED_TRACE(source[1]);
    expect_same_z({"--latent", "X_pca"}, source);
    source.emplace_back("--weighted");
    expect_same_z({"--latent", "X_pca", "--weighted"}, source);
  }
  expect_same_z({"--latent", "X_pca", "-k", "7"}, {"--distances", "distances", "-k", "7"});
  EXPECT_TRUE(refused(run({"--graph", "distances", "--weighted"}), {"use --distances"}));
  EXPECT_TRUE(refused(run({"--distances", "connectivities"}), {"use --graph"}));
  EXPECT_TRUE(refused(run({"--distances", "absent"}), {"'absent'", "'distances'"}));
}

TEST_F(HotspotCommand, TakesAGraphWithRowsOfAnyLength) {
  SparseMatrix ragged{.cols = cells};
  for (Index cell = 0; cell < cells; ++cell) {
    for (const std::int32_t other : study_.weights.view().row_indices(cell).first(cell % 11)) {
      if (other != 0) {
        ragged.push(other, 0.5);
      }
    }
    ragged.end_row();
  }
  add_sparse(counts_, "obsp/connectivities", ragged);
  ASSERT_TRUE(succeeded(run({"--graph", "connectivities"})));
  expect_planted_modules();
  EXPECT_TRUE(std::isfinite(result("module_scores.tsv.gz").number(0, "1")));
}

TEST_F(HotspotCommand, TreeTiesFollowTheSeedUnlessTheyAreShared) {
  const auto genes = [&](const char* ties, const char* seed, const char* threads) {
    EXPECT_TRUE(succeeded(run({"--tree", lineage(), "-k", "9", "--tree-ties", ties, "--seed", seed,
                               "--threads", threads})));
    expect_planted_modules();
    return read_bytes(folder_.path("out/genes.tsv"));
  };
  EXPECT_EQ(genes("random", "1", "1"), genes("random", "1", "3"));
  EXPECT_NE(genes("random", "1", "1"), genes("random", "2", "1"));
  EXPECT_EQ(genes("shared", "1", "1"), genes("shared", "2", "1"));
  EXPECT_THAT(read_text(folder_.path("out/run.json")),
              ContainsRegex("graph_from_tested_genes\": *\"no\""));
}

TEST_F(HotspotCommand, EmbedsTheCountsItselfAndSaysThatPIsThenARanking) {
  const Outcome outcome = run({"--components", "3"});
  ASSERT_TRUE(succeeded(outcome));
  expect_planted_modules();
  EXPECT_THAT(outcome.err, HasSubstr("the graph comes from the tested genes"));
  EXPECT_THAT(read_text(folder_.path("out/run.json")),
              ContainsRegex("graph_from_tested_genes\": *\"yes\""));
}

TEST_F(HotspotCommand, EmbedsNormalisedValuesAsTheyAre) {
  std::ranges::for_each(study_.genes.values, [](float& value) { value = std::log(value / 1.5F); });
  write_counts();
  ASSERT_TRUE(succeeded(run({"--model", "normal", "--components", "3"}, "a")));
  ASSERT_TRUE(succeeded(run_cellwarp(
      {"embed", counts_, "--normalized", "--components", "3", "--out", folder_.path("embedded")})));
  ASSERT_TRUE(succeeded(
      run({"--model", "normal", "--latent", folder_.path("embedded/embedding.tsv.gz")}, "b")));
  EXPECT_THAT(result("genes.tsv", "a").numbers("Z"),
              ::testing::Pointwise(::testing::NanSensitiveDoubleNear(0.01),
                                   result("genes.tsv", "b").numbers("Z")));
}

TEST_F(HotspotCommand, NamesTheLayerOfCountsWhenGivenNormalisedValues) {
  SparseMatrix logged = study_.weights;
  std::ranges::fill(logged.values, 0.693F);
  const std::string square = folder_.path("square.h5ad");
  io::write_h5ad(host_, square, {MemoryCounts(logged.view(), Axis::cells), names_, names_});
  add_sparse(square, "layers/umis", study_.weights);
  EXPECT_TRUE(refused(run_cellwarp({"hotspot", square, "--out", folder_.path("out")}),
                      {"square.h5ad", "--layer umis"}));
  EXPECT_TRUE(
      refused(run_cellwarp({"hotspot", square, "--layer", "X", "--out", folder_.path("out")}),
              {"square.h5ad", "--layer umis"}));
}

TEST_F(HotspotCommand, BatchesExplainTheProgramsButLeaveZAsItIs) {
  expect_same_z({"--latent", "X_pca"}, {"--latent", "X_pca", "--batch", "third"});
  EXPECT_EQ(result("modules.tsv", "b").rows(), 0);
  EXPECT_THAT(result("module_scores.tsv.gz", "b").header(), ElementsAre("cell"));
}

TEST_F(HotspotCommand, CorrelatesAFewGenesWithAll) {
  ASSERT_TRUE(succeeded(run({"--latent", "X_pca", "--correlate", "g9,g1"})));
  const Tsv all = result("correlation_with_all_z.tsv.gz");
  const Tsv pairs = result("local_correlation_z.tsv.gz");
  EXPECT_THAT(all.header(), ElementsAre("gene", "g9", "g1"));
  EXPECT_NEAR(all.number(10, "g9"), pairs.number(pairs.find("g10"), "g9"), 1e-4);
  EXPECT_EQ(all.text(40, "g1"), "NA");
  EXPECT_TRUE(refused(run({"--latent", "X_pca", "--correlate", "CD4"}), {"'CD4'"}));
}

TEST_F(HotspotCommand, ScoresGeneSetsAsItScoresModules) {
  ASSERT_TRUE(succeeded(run({"--latent", "X_pca"})));
  const Tsv modules = result("modules.tsv");
  std::string gmt = "lost\tna\tCD4\nfirst set\tna\tCD8A";
  std::string table = "Gene;Set\nCD4;lost\n";
  for (Index row = 0; row < modules.rows(); ++row) {
    if (modules.number(row, "module") == 1) {
      gmt += "\t" + modules.text(row, "gene");
      table += modules.text(row, "gene") + ";first set\n";
    }
  }
  for (const std::string& path :
       {folder_.write("sets.gmt", gmt), folder_.write("sets.csv", table)}) {
    ASSERT_TRUE(succeeded(run({"--latent", "X_pca", "--gene-sets", path})));
    const Tsv scores = result("gene_set_scores.tsv.gz");
    EXPECT_THAT(scores.header(), ElementsAre("cell", "first set"));
    EXPECT_EQ(scores.texts("first set"), result("module_scores.tsv.gz").texts("1"));
    EXPECT_THAT(read_text(folder_.path("out/run.json")), HasSubstr("sets_without_genes"));
  }
  EXPECT_TRUE(refused(run({"--gene-sets", folder_.write("other.gmt", "a\tna\tCD4\n")}),
                      {"other.gmt", "none of its genes"}));
}

TEST(HotspotOnTenxFolders, KeysOnTheGeneIdAndAddsTheSymbol) {
  const TemporaryFolder folder;
  folder.write("barcodes.tsv", "a\nb\nc\nd\ne\n");
  folder.write("features.tsv", "ENSG1\tCD4\tGene Expression\nENSG2\tVIM\tGene Expression\n");
  const std::string counts = folder.write("matrix.mtx",
                                          "%%MatrixMarket matrix coordinate integer general\n"
                                          "2 5 3\n1 1 4\n1 2 3\n1 4 1\n");
  const std::string tree = folder.write("cells.nwk", "((a,b),(c,d,e));");
  ASSERT_TRUE(succeeded(run_cellwarp({"hotspot", counts, "--tree", tree, "-k", "1", "--model",
                                      "none", "--out", folder.path("out")})));
  const Tsv genes(folder.path("out/genes.tsv"));
  EXPECT_THAT(genes.texts("gene"), ElementsAre("ENSG1", "ENSG2"));
  EXPECT_THAT(genes.texts("symbol"), ElementsAre("CD4", "VIM"));
}

TEST_F(HotspotCommand, RefusesOptionsThatClash) {
  EXPECT_TRUE(refused(run({"--latent", "X_pca", "--tree", lineage()}), {"--latent", "--tree"}));
  EXPECT_TRUE(refused(run({"--tree", lineage(), "--weighted"}), {"--weighted"}));
  EXPECT_TRUE(refused(run({"--latent", "X_pca", "-k", "300"}), {"300"}));
  EXPECT_TRUE(refused(run({"--latent", "X_pca", "--neighborhood-factor", "0.5"}), {"0.5"}));
}

TEST_F(HotspotCommand, RefusesBadDataByNameAndWritesNothing) {
  EXPECT_TRUE(refused(run({"--tree", folder_.write("few.nwk", "(cell0,stray);")}),
                      {"few.nwk", "'stray'", "'cell1'"}));
  latent_(5, 1) = NAN;
  write_counts();
  EXPECT_TRUE(refused(run({"--latent", "X_pca"}), {"counts.h5ad, X_pca", "cell5"}));
  study_.depth[8] = NAN;
  write_counts();
  EXPECT_TRUE(refused(run({}), {"counts.h5ad", "'total'", "'cell8'"}));
  std::ranges::for_each(study_.genes.values, [](float& count) { count = std::log1p(count); });
  write_counts();
  EXPECT_TRUE(refused(run({}), {"counts.h5ad", "layer"}));
  EXPECT_FALSE(std::filesystem::exists(folder_.path("out/genes.tsv")));
}

}  // namespace
}  // namespace cellwarp::test
