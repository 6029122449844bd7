// Matrices in HDF5 files and Zarr stores.

#include <fmt/format.h>

#include <cmath>

#include "cellwarp/dataset.hpp"
#include "hdf5_builder.hpp"
#include "io/h5ad_writer.hpp"
#include "support/counts.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Hierarchies : public ::testing::Test {
 protected:
  static constexpr Index cells = 53;
  static constexpr Index genes = 31;

  /// An AnnData file that still lacks its matrices.
  Hdf5Builder anndata(const std::vector<std::string>& cell_columns = {},
                      const std::vector<std::string>& gene_columns = {}) const {
    Hdf5Builder file(path);
    file.frame("obs", "cell", cells, cell_columns);
    file.frame("var", "gene", genes, gene_columns);
    return file;
  }

  Matrix<float> read(const DatasetOptions& options = {}, Index max_entries = 100) const {
    return to_dense(context, Dataset(context, path, options).counts(), max_entries);
  }

  /// Writes one file of a Zarr store.
  void put(const std::string& key, const std::string& content) const {
    folder.write("file/" + key, content);
  }

  Matrix<float> normalised() const {
    Matrix<float> values = counts;
    for (float& value : values.values()) {
      value = std::log1p(value);
    }
    return values;
  }

  const TemporaryFolder folder;
  const std::string path = folder.path("file");
  const Context context{{.device = "cpu", .threads = 3}};
  const Matrix<float> counts = random_counts(cells, genes, 0.3);
};

TEST_F(Hierarchies, EveryTypeAndLayoutGivesTheSameCounts) {
  for (const Storage& storage : std::vector<Storage>{
           {},
           {.type = H5T_NATIVE_UINT8},
           {.type = H5T_IEEE_F64BE},
           {.chunk = {7, 31}},
           {.chunk = {53, 1}, .gzip = true},
           {.type = H5T_NATIVE_INT16, .chunk = {16, 8}, .shuffle = true, .gzip = true},
           {.type = H5T_NATIVE_DOUBLE, .chunk = {5, 9}, .shuffle = true},
           {.chunk = {10, 10}, .gzip = true, .checksum = true}}) {
    {
      Hdf5Builder file = anndata();
      file.sparse("X", to_sparse(counts), true, storage);
      file.sparse("layers/csc", to_sparse(counts, Axis::features), false, storage);
      file.dense("layers/dense", counts, storage);
    }
    for (const char* layer : {"", "csc", "layers/dense"}) {
      for (const Index max_entries : {1, 100, 100'000}) {
        EXPECT_TRUE(read({.layer = layer}, max_entries) == counts) << layer << max_entries;
      }
    }
  }
}

TEST_F(Hierarchies, ChunksNeverWrittenAreZero) {
  anndata().numbers("X", {cells, genes}, {}, {.chunk = {8, 8}, .gzip = true});
  EXPECT_TRUE(read() == Matrix<float>(cells, genes, 0));
}

TEST_F(Hierarchies, WhatIsWrittenIsReadBack) {
  const Matrix<float> large = random_counts(1500, 1000, 0.8);
  const std::vector<std::string> names = numbered_names("n", 1500);
  const std::vector<Column> columns = {Column("name", make_factor(names)),
                                       Column("x", std::vector<double>(1500, 2.5))};
  for (const bool compress : {false, true}) {
    io::write_h5ad(context, path,
                   {MemoryCounts(to_sparse(large), Axis::cells), names,
                    std::span(names).first(1000), columns, large},
                   compress);
    const Dataset dataset(context, path);
    EXPECT_TRUE(to_dense(context, dataset.counts(), 50'000) == large);
    EXPECT_TRUE(dataset.embedding<float>("X_pca") == large);
    EXPECT_TRUE(dataset.cell_names() == names && dataset.cell_column("name").labels() == names);
    EXPECT_EQ(dataset.cell_column("X").numbers()[7], 2.5);
  }
}

TEST_F(Hierarchies, CountsAreFoundByTheirValues) {
  anndata().dense("X", normalised());
  EXPECT_THAT([&] { read(); }, refuses_with("normalised data and not counts"));
  EXPECT_TRUE(read({.values = Values::corrected_counts}) == normalised());
  EXPECT_THAT([&] { read({.layer = "counts"}); },
              refuses_with("no layer 'counts'. The matrices are 'X'"));
  {
    Hdf5Builder file = anndata();
    file.dense("X", normalised());
    file.dense("layers/counts", normalised());
    file.dense("raw/X", counts);
    file.frame("raw/var", "raw", genes);
  }
  EXPECT_TRUE(read() == counts);
  EXPECT_EQ(Dataset(context, path).features().names[0], "raw0");
  EXPECT_THAT(context.log().notices, Contains(HasSubstr("so raw/X is used")));
  EXPECT_THAT([&] { read({.layer = "counts"}); }, refuses_with("element layers/counts holds"));
}

TEST_F(Hierarchies, ALateBadValueStopsTheScan) {
  Matrix<float> large = random_counts(400, 400, 0.5);
  large(399, 399) = NAN;
  {
    Hdf5Builder file(path);
    file.frame("obs", "cell", 400);
    file.frame("var", "gene", 400);
    file.sparse("X", to_sparse(large));
  }
  const Dataset dataset(context, path);
  EXPECT_THAT([&] { to_dense(context, dataset.counts()); }, refuses_with("finite"));
}

TEST_F(Hierarchies, CountsOfASubsetOfGenesAreFlagged) {
  {
    Hdf5Builder file = anndata();
    file.dense("X", counts);
    file.dense("raw/X", random_counts(cells, 100, 0.1));
  }
  read();
  EXPECT_THAT(context.log().notices, Contains(HasSubstr("31 genes but raw has 100")));
}

TEST_F(Hierarchies, CorruptStructureIsNamed) {
  const auto read_with = [&](auto damage) {
    SparseMatrix matrix = to_sparse(counts);
    damage(matrix);
    anndata().sparse("X", matrix);
    read();
  };
  EXPECT_THAT([&] { read_with([](SparseMatrix& m) { m.offsets[9] = -5; }); },
              refuses_with("indptr must rise"));
  EXPECT_THAT([&] { read_with([](SparseMatrix& m) { m.indices[200] = genes; }); },
              refuses_with("the index 31"));
  EXPECT_THAT([&] { read_with([](SparseMatrix& m) { m.values.pop_back(); }); },
              refuses_with("values but"));
  EXPECT_THAT([&] { read_with([](SparseMatrix& m) { m.cols = 40; }); },
              refuses_with("names 31 features"));
  EXPECT_THAT([&] { read_with([](SparseMatrix& m) { m.cols = Index{1} << 40; }); },
              refuses_with("beyond the limit"));

  anndata().sparse("X", to_sparse(counts), true, {.chunk = {400}, .gzip = true});
  std::string bytes = read_bytes(path);
  folder.write("file", bytes.substr(0, bytes.size() - 100));
  EXPECT_THAT([&] { read(); }, refuses_with("truncated"));
  bytes[bytes.find("\x78\x01") + 40] ^= 0x55;
  folder.write("file", bytes);
  EXPECT_THAT([&] { read(); }, refuses_with("element X/data: the chunk at position 0 is corrupt"));
}

TEST_F(Hierarchies, DamageToTheHeapOfStringsIsNamed) {
  io::write_h5ad(context, path,
                 {MemoryCounts(to_sparse(counts), Axis::cells), numbered_names("cell", cells),
                  numbered_names("gene", genes)},
                 /*compress=*/false);
  const std::string whole = read_bytes(path);
  const std::size_t name = whole.find("cell17");
  // The number and the size in the header before a string, and the signature of its heap.
  for (const std::size_t position : {name - 16, name - 8, name - 3, whole.rfind("GCOL", name)}) {
    std::string bytes = whole;
    bytes[position] ^= 0x40;
    folder.write("file", bytes);
    EXPECT_THAT([&] { read(); }, refuses_with("its text is corrupt"));
  }
}

TEST_F(Hierarchies, ColumnsOfEveryEraKeepTheirLabelsAndGaps) {
  std::vector<double> codes(cells, 2);
  codes[0] = -1;
  std::vector<double> mask(cells, 0);
  mask[0] = 1;
  {
    Hdf5Builder file = anndata({"new", "old", "age", "odd", "text"});
    file.numbers("obs/new/codes", {cells}, codes, {.type = H5T_NATIVE_INT8});
    file.numbers("obs/new/categories", {3}, {1, 2, 10}, {.type = H5T_NATIVE_INT64});
    file.numbers("obs/old", {cells}, codes, {.type = H5T_NATIVE_INT8});
    file.texts("obs/__categories/old", {"a", "b", "10"});
    file.numbers("obs/age/values", {cells}, std::vector<double>(cells, 10));
    file.numbers("obs/age/mask", {cells}, mask, {.type = H5T_NATIVE_INT8});
    std::vector<std::string> text(cells, "10");
    text[0] = "nan";
    file.texts("obs/text", text);
    file.texts("obs/odd/unknown", {"x"});
  }
  const Dataset dataset(context, path, {.values = Values::unused});
  for (const char* name : {"new", "old", "age", "text"}) {
    const Factor factor = dataset.cell_column(name).factor();
    EXPECT_THAT(factor.levels, ElementsAre("10"));
    EXPECT_EQ(factor.codes[0], Factor::missing);
    EXPECT_EQ(dataset.cell_column(name).is_numeric(), name[0] == 'a');
  }
  EXPECT_THAT([&] { dataset.cell_column("odd"); }, refuses_with("element obs/odd"));
  EXPECT_THAT([&] { dataset.cell_column("donor"); }, refuses_with("It has 'new', 'old', 'age'"));
}

TEST_F(Hierarchies, GraphsKeepStoredZeros) {
  SparseMatrix columns{.cols = cells};
  columns.push(5, 0);
  columns.push(2, 1.5);
  columns.offsets.resize(cells + 1, 2);
  anndata().sparse("obsp/distances", columns, false);
  const SparseMatrix graph = Dataset(context, path, {.values = Values::unused}).graph("distances");
  EXPECT_THAT(graph.view().row_values(2), ElementsAre(1.5));
  EXPECT_THAT(graph.view().row_values(5), ElementsAre(0));
}

TEST_F(Hierarchies, TenxFeatureTypesAreNeverMixed) {
  std::vector<std::string> types(genes, "Gene Expression");
  std::vector<std::string> ids = numbered_names("id", genes);
  types[4] = "Peaks";
  ids[4] = "chr1:100-600";
  {
    Hdf5Builder file(path);
    file.sparse("matrix", to_sparse(counts));
    file.numbers("matrix/shape", {2}, {genes, cells});
    file.texts("matrix/barcodes", numbered_names("cell", cells));
    file.texts("matrix/features/id", ids);
    file.texts("matrix/features/name", std::vector<std::string>(genes, "TBCE"));
    file.texts("matrix/features/feature_type", types);
  }
  EXPECT_TRUE(read({.modality = Modality::all}) == counts);
  EXPECT_EQ(read()(7, 4), counts(7, 5));
  EXPECT_THAT(Dataset(context, path, {.modality = Modality::peaks}).peaks(),
              ElementsAre(Interval{"chr1", 100, 600}));
  EXPECT_THAT([&] { read({.feature_type = "Antibody"}); },
              refuses_with("'Gene Expression', 'Peaks'"));
}

TEST_F(Hierarchies, MudataSharesItsColumnsThroughTheCellMap) {
  {
    Hdf5Builder file(path);
    for (const std::string modality : {"mod/atac", "mod/rna"}) {
      file.frame(modality + "/obs", "cell", 2);
      file.frame(modality + "/var", modality, 1);
      file.numbers(modality + "/X", {2, 1}, {1, 2});
    }
    file.frame("obs", "cell", 3, {"donor"});
    file.texts("obs/donor", {"a", "b", "c"});
    file.numbers("obsmap/rna", {3}, {2, 0, 1});
  }
  EXPECT_THAT(Dataset(context, path).cell_column("donor").labels(), ElementsAre("c", "a"));
  EXPECT_EQ(Dataset(context, path, {.modality = Modality::peaks}).element(), "mod/atac/X");
  EXPECT_EQ(Dataset(context, path, {.layer = "atac"}).element(), "mod/atac/X");
}

TEST_F(Hierarchies, LoomHasGenesAsRows) {
  {
    Hdf5Builder file(path);
    file.numbers("matrix", {2, 3}, {1, 0, 2, 0, 3, 0}, {.chunk = {2, 2}, .gzip = true});
    file.texts("col_attrs/CellID", {"a", "b", "c"});
    file.texts("row_attrs/Gene", {"x", "y"});
  }
  EXPECT_THAT(read().values(), ElementsAre(1, 0, 0, 3, 2, 0));
}

TEST_F(Hierarchies, LoomHasGraphsLayersAndCharacterReferences) {
  {
    Hdf5Builder file(path);
    file.numbers("matrix", {1, 3}, {0.5, 0, 1.5});
    file.numbers("layers/counts", {1, 3}, {1, 0, 4});
    file.texts("col_attrs/CellID", {"a", "b&#;", "c"});
    file.texts("col_attrs/type", {"na&#239;ve", "B", "B"});
    file.texts("row_attrs/Gene", {"&#946;2m"});
    file.numbers("col_graphs/knn/a", {2}, {2, 0});
    file.numbers("col_graphs/knn/b", {2}, {1, 2});
    file.numbers("col_graphs/knn/w", {2}, {0.25, 0.75});
  }
  const Dataset dataset(context, path);
  EXPECT_EQ(dataset.element(), "layers/counts");
  EXPECT_THAT(dataset.cell_names(), ElementsAre("a", "b&#;", "c"));
  EXPECT_THAT(dataset.features().names, ElementsAre("\u03b22m"));
  EXPECT_EQ(dataset.cell_column("type").labels()[0], "na\u00efve");
  const SparseMatrix graph = dataset.graph("knn");
  EXPECT_THAT(graph.indices, ElementsAre(2, 1));
  EXPECT_THAT(graph.values, ElementsAre(0.75, 0.25));
}

TEST_F(Hierarchies, AFalseSizeIsRefusedBeforeItIsBelieved) {
  constexpr hsize_t claimed = 50'000'000;
  {
    Hdf5Builder file = anndata({"age"});
    file.numbers("X", {cells, claimed}, {}, {.chunk = {8, 8}});
    file.numbers("obs/age", {claimed}, {}, {.chunk = {8}});
  }
  EXPECT_THAT([&] { read(); }, refuses_with("50000000 features, but the file names 31"));
  EXPECT_THAT([&] { Dataset(context, path, {.values = Values::unused}).cell_column("age"); },
              refuses_with("expected 53 values"));
}

TEST_F(Hierarchies, AMatrixBeyondTheBudgetIsReadAheadWithTheSameResult) {
  const Context tight({.device = "cpu", .threads = 3, .memory_bytes = 1 << 20});
  SparseMatrix matrix = to_sparse(counts);
  {
    Hdf5Builder file = anndata();
    file.sparse("X", matrix, true, {.chunk = {64}, .gzip = true});
    file.dense("layers/dense", counts);
    matrix.indices.back() = genes;
    file.sparse("layers/damaged", matrix);
  }
  for (const char* layer : {"X", "dense"}) {
    const Dataset dataset(tight, path, {.layer = layer});
    EXPECT_THAT(
        [&] { dataset.counts().scan(tight, 50, [](auto&) { throw InputError("stopped early"); }); },
        refuses_with("stopped early"));
    EXPECT_TRUE(to_dense(tight, dataset.counts(), 50) == counts);
  }
  EXPECT_THAT([&] { to_dense(tight, Dataset(tight, path, {.layer = "damaged"}).counts(), 50); },
              refuses_with("the index 31"));
}

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

TEST_F(Hierarchies, ZarrDamageIsToldFromAbsentChunks) {
  put(".zgroup", "{}");
  put("checked/zarr.json", R"({"shape": [9], "data_type": "uint8", "codecs": [{"name": "crc32c"}],
      "chunk_grid": {"configuration": {"chunk_shape": [9]}}})");
  put("checked/c/0", "123456789" + bytes_of({0xE3069283}));
  const io::NodePtr root = io::open_zarr(path);
  EXPECT_EQ(root->get("checked")->values<Index>()[8], '9');
  put("checked/c/0", "123456780" + bytes_of({0xE3069283}));
  EXPECT_THAT([&] { root->get("checked")->values<Index>(); }, refuses_with("corrupt"));

  const std::string zeros = R"({"shape": [5000], "chunks": [2500], "dtype": "<i4"})";
  put("X/.zgroup", "{}");
  put("X/data/.zarray", zeros);
  EXPECT_THAT(root->get("X/data")->values<Index>(), ::testing::Each(0));
  put("X/indptr/.zarray", zeros);
  EXPECT_THAT([&] { root->get("X/data")->values<Index>(); }, refuses_with("is missing"));
}

TEST_F(Hierarchies, ZarrReadsBothVersionsShardsAndAbsentChunks) {
  put(".zgroup", "{}");
  for (const std::string table : {"obs", "var"}) {
    put(table + "/zarr.json", R"({"attributes": {"_index": "i"}})");
    put(table + "/i/.zarray", fmt::format(R"({{"shape": [3], "chunks": [3], "dtype": "{}"}})",
                                          table == "obs" ? "|O" : "<U1"));
  }
  const std::string length = bytes_of({1});
  put("obs/i/0", bytes_of({3}) + length + "a" + length + "b" + length + "c");
  put("var/i/0", bytes_of<char32_t>({U'x', U'y', U'\u00e9'}));

  put("X/.zarray",
      R"({"shape": [3, 3], "chunks": [2, 2], "dtype": "<i2", "order": "F", "fill_value": 9})");
  put("X/0.0", bytes_of<std::int16_t>({1, 3, 2, 4}));
  put("layers/.zgroup", "{}");
  put("layers/v3/zarr.json", R"({"shape": [3, 3], "data_type": "int16", "fill_value": 9,
      "chunk_grid": {"configuration": {"chunk_shape": [2, 4]}},
      "codecs": [{"name": "sharding_indexed", "configuration": {"chunk_shape": [2, 2]}}]})");
  const std::string shard = bytes_of<std::int16_t>({1, 2, 3, 4}) + bytes_of<Index>({0, 8, -1, -1});
  put("layers/v3/c/0/0", shard);

  EXPECT_THAT(Dataset(context, path).cell_names(), ElementsAre("a", "b", "c"));
  EXPECT_THAT(Dataset(context, path).features().names, ElementsAre("x", "y", "\xc3\xa9"));
  for (const char* layer : {"X", "v3"}) {
    EXPECT_THAT(read({.layer = layer}).values(), ElementsAre(1, 2, 9, 3, 4, 9, 9, 9, 9));
  }

  put("layers/v3/c/0/0", shard.substr(0, shard.size() - 3));
  EXPECT_THAT([&] { read({.layer = "v3"}); }, refuses_with("truncated or corrupt"));
  put("X/.zarray",
      R"({"shape": [3, 3], "chunks": [2, 2], "dtype": "<i2", "compressor": {"id": "lzma"}})");
  EXPECT_THAT([&] { read(); }, refuses_with("codec 'lzma'"));
  put("X/.zarray", std::string(100'000, '['));
  EXPECT_THAT([&] { read(); }, refuses_with("nested"));
}

}  // namespace
}  // namespace cellwarp::test
