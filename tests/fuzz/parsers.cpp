// libFuzzer targets for the parsers. tools/fuzz builds and runs them. Any input may be refused
// with an InputError; every other exception, and every sanitizer report, is a fault.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "cellwarp/formula.hpp"
#include "cellwarp/genome.hpp"
#include "cellwarp/motifs.hpp"
#include "cellwarp/tree.hpp"
#include "core/text.hpp"
#include "io/arrays/node.hpp"
#include "io/genotypes/pgen.hpp"
#include "io/matrices/matrix_market.hpp"
#include "io/table_reader.hpp"

namespace cellwarp {
namespace {

/// A file in the working folder, which tools/fuzz makes for each run.
std::string file_of(const std::string& name, std::string_view content) {
  std::filesystem::remove(name);  // Overwriting would make some file systems flush it to disk.
  std::ofstream(name, std::ios::binary) << content;
  return name;
}

/// Larger matrices are valid, and only slow the search down.
constexpr Index largest_side = 2000;

void fuzz_matrix_market(std::string_view input) {
  static const Context context({.device = "cpu", .threads = 1});
  io::MatrixMarketFile file(context, file_of("matrix", input));
  if (std::max(file.rows(), file.cols()) <= largest_side) {
    file.read_entries(context, Axis::cells, Values::any)->scan(context, 10, [](const CountBlock&) {
    });
  }
}

/// The input is the text of the .pvar file, a NUL, and the .pgen file.
void fuzz_pgen(std::string_view input) {
  file_of("set.psam", "#IID\na\nb\nc\nd\ne\n");
  file_of("set.pvar", take_until(input, '\0'));
  std::vector<Call> calls(5);
  for (io::Plink2Set set(file_of("set.pgen", input)); set.next();) {
    set.record().calls_of(2, calls);
  }
}

/// The input is an array's metadata, a NUL, and its first chunk.
void fuzz_zarr(std::string_view input) {
  std::filesystem::create_directories("store/array/c/0");
  file_of("store/.zgroup", "{}");
  file_of("store/array/zarr.json", take_until(input, '\0'));
  file_of("store/array/0", input);
  file_of("store/array/c/0/0", input);
  const io::NodePtr array = io::open_zarr("store")->get("array");
  if (std::ranges::all_of(array->shape(), [](Index side) { return side <= 50; })) {
    array->strings();
  }
}

using Target = void (*)(std::string_view input);

const std::map<std::string, Target> targets = {
    {"formula", [](std::string_view input) { Formula{std::string(input)}; }},
    {"genes", [](std::string_view input) { read_genes(file_of("genes", input)); }},
    {"matrix_market", fuzz_matrix_market},
    {"motifs", [](std::string_view input) { read_motifs(file_of("motifs", input)); }},
    {"newick", [](std::string_view input) { to_newick(parse_newick(input)); }},
    {"pgen", fuzz_pgen},
    {"table", [](std::string_view input) { io::read_metadata(file_of("table", input)); }},
    {"zarr", fuzz_zarr},
};

}  // namespace
}  // namespace cellwarp

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const cellwarp::Target target = cellwarp::targets.at(std::getenv("CELLWARP_FUZZ_TARGET"));
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const cellwarp::InputError&) {
    return 0;
  }
  return 0;
}
