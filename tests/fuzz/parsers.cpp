#include "parsers.hpp"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "cellwarp/formula.hpp"
#include "cellwarp/genome.hpp"
#include "cellwarp/genotypes.hpp"
#include "cellwarp/motifs.hpp"
#include "cellwarp/tree.hpp"
#include "core/text.hpp"
#include "io/arrays/node.hpp"
#include "io/matrices/matrix_market.hpp"
#include "io/table_reader.hpp"

namespace cellwarp::test {
namespace {

using namespace std::string_literals;

const Context& context() {
  static const Context context({.device = "cpu", .threads = 1});
  return context;
}

std::string file_of(const std::string& name, std::string_view content) {
  std::filesystem::remove(name);  // Overwriting would make some file systems flush it to disk.
  std::ofstream(name, std::ios::binary) << content;
  return name;
}

/// The input is a formula, a NUL, and a contrast.
void fuzz_formula(std::string_view input) {
  using Labels = std::vector<std::string>;
  static const ColumnTable table =
      column_table({Column("a", make_factor(Labels{"x", "y", "z", "x", "y", "z", "x", "y"})),
                    Column("b", make_factor(Labels{"u", "u", "u", "u", "v", "v", "v", ""})),
                    Column("c", std::vector<double>{1, 2, 3, 5, 8, 13, 21, 34}),
                    Column("d", std::vector<double>{0, -1, 0.5, 2, 0, 1, 7, 3})},
                   8);
  const Formula formula{std::string(take_until(input, '\0'))};
  make_contrast(make_design(context(), formula, table, {.report = false}), input);
}

void fuzz_matrix_market(std::string_view input) {
  // Larger matrices are valid, and only slow the search down.
  constexpr Index largest_side = 2000;
  io::MatrixMarketFile file(context(), file_of("matrix", input));
  if (std::max(file.rows(), file.cols()) <= largest_side) {
    file.read_entries(context(), Axis::cells, Values::any)->scan(context(), 10, [](auto&) {});
  }
}

/// A tree that was read must also survive being written and read again.
void fuzz_newick(std::string_view input) {
  const std::string written = to_newick(parse_newick(input));
  try {
    if (to_newick(parse_newick(written)) != written) {
      throw std::logic_error("a tree changed when it was written: " + written);
    }
  } catch (const InputError& error) {
    throw std::logic_error("a tree that was written cannot be read: "s + error.what());
  }
}

/// The input is the list of samples, a NUL, the list of variants, a NUL, and the calls, whose
/// first bytes say whether they are of PLINK 1 or 2.
void fuzz_plink(std::string_view input) {
  file_of("set.fam", take_until(input, '\0'));
  file_of("set.bim", take_until(input, '\0'));
  const auto source = open_genotypes(context(), {file_of("set.bed", input)});
  for (GenotypeBlock block; source->next(block);) {
  }
}

/// The input is an array's metadata, a NUL, and its first chunk.
void fuzz_zarr(std::string_view input) {
  std::filesystem::create_directories("store/array/c/0");
  file_of("store/.zgroup", "{}");
  file_of("store/array/zarr.json", take_until(input, '\0'));
  file_of("store/array/0", input);
  file_of("store/array/0.0", input);
  file_of("store/array/c/0/0", input);
  const io::NodePtr array = io::open_zarr("store")->get("array");
  constexpr Index largest_side = 50;
  if (std::ranges::all_of(array->shape(), [](Index side) { return side <= largest_side; })) {
    array->strings();
  }
}

std::vector<std::string> plink_examples() {
  const std::string samples =
      "0 a 0 0 0 0\n0 b 0 0 0 0\n0 c 0 0 0 0\n0 d 0 0 0 0\n0 e 0 0 0 0\n\0"s;
  const std::string pgen_header = "\x6c\x1b\x10\1\0\0\0\5\0\0\0\4\x16\0\0\0\0\0\0\0"s;
  return {samples + "1 a 0 1 C A\n\0\x6c\x1b\1\xe4\1"s,
          samples + "1 a 0 1 C,G A\n\0"s + pgen_header + "\x08\6\xa5\2\0\2\6\2"s,
          samples + "#CHROM POS ID REF ALT\n1 1 a A C\n\0"s + pgen_header +
              "\x70\7\5\0\3\1\x10\0\x10"s};
}

std::vector<std::string> zarr_examples() {
  return {R"({"shape":[2,1],"chunks":[2,1],"dtype":"<i2","order":"F","fill_value":1})"
          "\0\1\0\2\0"s,
          R"({"shape":[1],"chunks":[1],"dtype":"|O","filters":[{"id":"vlen-utf8"}]})"
          "\0\1\0\0\0\1\0\0\0a"s,
          R"({"shape":[1],"chunks":[1],"dtype":"<U1","compressor":null})"
          "\0a\0\0\0"s,
          R"({"shape":[1,1],"data_type":"int8","chunk_grid":{"configuration":)"
          R"({"chunk_shape":[1,1]}},"codecs":[{"name":"sharding_indexed","configuration":)"
          R"({"chunk_shape":[1,1],"codecs":[{"name":"bytes"}]}}]})"
          "\0\7\0\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0"s};
}

const FuzzTarget& chosen_target() {
  static const FuzzTarget& target = fuzz_targets().at(std::getenv("CELLWARP_FUZZ_TARGET"));
  return target;
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string, FuzzTarget> targets = {
      {"formula",
       {fuzz_formula, {"~ a + log(c) + (1 + d|b)\0ay - 2*az"s, "~ a*b + I(c^2) + offset(d)\0a"s}}},
      {"genes",
       {[](std::string_view input) { read_genes(file_of("genes", input)); },
        {"1\ts\tgene\t1\t9\t.\t-\t.\tgene_id \"A\"; gene_name B;\n", "1\t0\t9\tA\t0\t-\n"}}},
      {"matrix_market",
       {fuzz_matrix_market,
        {"%%MatrixMarket matrix coordinate real general\n3 3 2\n1 1 1\n3 2 2e0\n",
         "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n3 2\n"}}},
      {"motifs",
       {[](std::string_view input) { read_motifs(file_of("motifs", input)); },
        {">M1 a\nA [ 9 0 ]\nC [ 0 1 ]\nG [ 0 8 ]\nT [ 1 0 ]\n",
         "MEME\nBackground letter frequencies\nA .3 C .2 G .2 T .3\n"
         "MOTIF a b\nletter-probability matrix: w= 1\n0.7 0.1 0.1 0.1\n"}}},
      {"newick", {fuzz_newick, {"(('a b':1,c[x])d,e);"}}},
      {"plink", {fuzz_plink, plink_examples()}},
      {"table",
       {[](std::string_view input) { io::read_metadata(file_of("table", input)); },
        {"Title\nid;\"a \"\"b\"\"\";c\n007;0,5;NA\n", "a\tb\nx\t1\t2\ny\t3\t4\nz\t5\t6\n"}}},
      {"zarr", {fuzz_zarr, zarr_examples()}},
  };
  return targets;
}

/// libFuzzer's first argument is the folder of its corpus.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** argv) {
  for (int number = 0; const std::string& example : chosen_target().examples) {
    file_of((*argv)[1] + "/example"s + std::to_string(++number), example);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  chosen_target().parse({reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const InputError&) {
  return 0;
}

}  // namespace cellwarp::test
