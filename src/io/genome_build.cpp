#include "io/genome_build.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "cellwarp/genome.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/byte_stream.hpp"
#include "io/genotypes/genotype_paths.hpp"
#include "io/matrices/anndata_frame.hpp"

namespace cellwarp::io {
namespace {

namespace fs = std::filesystem;

struct Build {
  std::string_view name;
  std::string_view ucsc_name;
  /// Of chromosome 1, and of the last autosome, which small examples use.
  std::array<std::string_view, 2> lengths;
};

constexpr std::array<Build, 4> builds = {{
    {"GRCh37", "hg19", {"249250621", "51304566"}},
    {"GRCh38", "hg38", {"248956422", "50818468"}},
    {"GRCm38", "mm10", {"195471971", "61431566"}},
    {"GRCm39", "mm39", {"195154279", "61420004"}},
}};

/// What a header says of the build. The lengths of chromosomes count for more than a name.
class BuildEvidence {
 public:
  void add_lengths(std::string_view text) {
    for (const Build& build : builds) {
      if (text.contains(build.lengths[0]) || text.contains(build.lengths[1])) {
        by_length_.insert(build.name);
      }
    }
  }

  void add_names(std::string_view text) {
    for (const Build& build : builds) {
      if (text.contains(build.name) || text.contains(build.ucsc_name)) {
        by_name_.insert(build.name);
      }
    }
  }

  std::string_view build() const {
    const std::set<std::string_view>& found = by_length_.empty() ? by_name_ : by_length_;
    return found.size() == 1 ? *found.begin() : "";
  }

 private:
  std::set<std::string_view> by_length_;
  std::set<std::string_view> by_name_;
};

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::string read_start(const fs::path& path) {
  std::string start(std::size_t{1} << 16, '\0');
  start.resize(open_byte_stream(path, 1)->read(start));
  constexpr std::size_t bcf_preamble_bytes = 9;
  return start.starts_with("BCF\2") ? start.erase(0, bcf_preamble_bytes) : start;
}

/// Other header lines, such as logged commands, may name any build in passing.
bool names_the_reference(std::string_view line) {
  constexpr std::array<std::string_view, 4> starts = {"#!genome-build", "##description",
                                                      "##reference", "# reference_path"};
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return line.starts_with(start); });
}

bool is_usual_chromosome(std::string_view name) {
  const std::string key = chromosome_key(name);
  const Index number = parse_integer(key).value_or(0);
  return key == "X" || key == "Y" || key == "MT" || (number > 0 && number < 100);
}

/// Of a row with a chromosome and then a position where BED and VCF, or GTF and .bim, have it.
std::string_view chromosome_of_row(std::string_view row) {
  std::array<std::string_view, 4> words;
  for (std::string_view& word : words) {
    word = take_word(row);
  }
  const bool has_position = parse_integer(words[1]) || parse_integer(words[3]);
  return has_position && is_usual_chromosome(words[0]) ? words[0] : "";
}

Coordinates coordinates_of_text(std::string_view text) {
  BuildEvidence evidence;
  std::string_view first_contig;
  while (text.starts_with('#') || text.starts_with("track")) {
    std::string_view line = take_line(text);
    if (line.starts_with("##contig")) {
      evidence.add_lengths(line);
      take_until(line, '<');
      take_until(line, '=');
      first_contig = first_contig.empty() ? line.substr(0, line.find_first_of(",>")) : first_contig;
    } else if (names_the_reference(line)) {
      evidence.add_names(line);
    }
  }
  const std::string_view chromosome = chromosome_of_row(take_line(text));
  return {evidence.build(), std::string(chromosome.empty() ? first_contig : chromosome)};
}

/// Only the index, if there is one, has the lengths.
Coordinates coordinates_of_fasta(const fs::path& path, std::string_view start) {
  BuildEvidence evidence;
  if (const fs::path index = path.string() + ".fai"; is_file(index)) {
    evidence.add_lengths(read_start(index));
  }
  std::string_view heading = take_line(start).substr(1);
  const std::string_view name = take_word(heading);
  return {evidence.build(), std::string(is_usual_chromosome(name) ? name : "")};
}

/// By the last feature, since peaks follow the genes in a multiome file.
Coordinates coordinates_of_matrix(const Node& root) {
  const NodePtr tenx = root.find("matrix/features");
  const std::vector<std::string> names =
      tenx ? tenx->get("id")->strings() : AnnDataFrame(root.get("var")).index();
  const std::optional<Interval> peak = names.empty() ? std::nullopt : parse_peak_name(names.back());
  if (!peak) {
    return {};
  }
  BuildEvidence evidence;
  if (const NodePtr genomes = root.find("matrix/features/genome")) {
    for (const std::string& genome : make_factor(genomes->strings()).levels) {
      evidence.add_names(genome);
    }
  }
  const std::optional<Interval> first = parse_peak_name(names.front());
  return {evidence.build(), first.value_or(*peak).chromosome};
}

Coordinates coordinates_of(const fs::path& path) {
  if (is_hdf5(path)) {
    return coordinates_of_matrix(*open_hdf5(path));
  }
  std::string start = read_start(path);
  if (start.starts_with('>')) {
    return coordinates_of_fasta(path, start);
  }
  if (start.starts_with("\x6c\x1b")) {
    for (const char* extension : {".pvar", ".pvar.zst", ".bim"}) {
      if (const fs::path sites = fs::path(path).replace_extension(extension); is_file(sites)) {
        start = read_start(sites);
        break;
      }
    }
  }
  return coordinates_of_text(start);
}

struct PlacedFile {
  std::string path;
  Coordinates coordinates;
};

void require_one_build(std::span<const PlacedFile> files) {
  const PlacedFile* first = nullptr;
  for (const PlacedFile& file : files) {
    if (file.coordinates.build.empty()) {
      continue;
    }
    first = first == nullptr ? &file : first;
    if (file.coordinates.build != first->coordinates.build) {
      fail_input(
          "the header of {} declares the genome {}, but that of {} declares {}, so their positions "
          "do not match. Use files of one build; if one was lifted over, correct its header",
          first->path, first->coordinates.build, file.path, file.coordinates.build);
    }
  }
}

void report_unknown_builds(const Context& context, std::span<const PlacedFile> files) {
  std::vector<std::string> unknown;
  for (const PlacedFile& file : files) {
    if (file.coordinates.build.empty()) {
      unknown.push_back(fs::path(file.path).filename());
    }
  }
  if (!unknown.empty()) {
    context.notice(fmt::format("no genome build is declared in {}; all inputs must be of one build",
                               list_some(unknown, 5)));
  }
}

void report_spellings(const Context& context, std::span<const PlacedFile> files) {
  const auto has_prefix = [](const PlacedFile& file) {
    return to_lower(file.coordinates.chromosome).starts_with("chr");
  };
  const auto is_bare = [&](const PlacedFile& file) {
    return !has_prefix(file) && is_usual_chromosome(file.coordinates.chromosome);
  };
  const auto prefixed = std::ranges::find_if(files, has_prefix);
  const auto bare = std::ranges::find_if(files, is_bare);
  if (prefixed != files.end() && bare != files.end()) {
    context.notice(fmt::format(
        "{} names chromosomes like {}, and {} like {}. They are matched without the prefix 'chr'",
        prefixed->path, in_quotes(prefixed->coordinates.chromosome), bare->path,
        in_quotes(bare->coordinates.chromosome)));
  }
}

}  // namespace

std::optional<Coordinates> find_coordinates(const fs::path& path) try {
  const fs::path file = genotype_paths(path).front();
  if (!is_file(file)) {
    return std::nullopt;
  }
  Coordinates found = coordinates_of(file);
  const bool has_positions = !found.build.empty() || !found.chromosome.empty();
  return has_positions ? std::optional(std::move(found)) : std::nullopt;
} catch (const InputError&) {
  return std::nullopt;
}

void compare_coordinates(const Context& context, std::span<const std::string> paths) {
  if (std::ranges::count_if(paths, [](const std::string& path) { return !path.empty(); }) < 2) {
    return;
  }
  const Stage stage(context, "read");
  std::vector<PlacedFile> files;
  for (const std::string& path : paths) {
    if (std::optional<Coordinates> coordinates = find_coordinates(path)) {
      files.push_back({path, std::move(*coordinates)});
    }
  }
  if (files.size() > 1) {
    require_one_build(files);
    report_unknown_builds(context, files);
    report_spellings(context, files);
  }
}

}  // namespace cellwarp::io
