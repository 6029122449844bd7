#include "io/genome_build.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/byte_stream.hpp"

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

/// Other header lines, such as logged commands, may name any build in passing.
bool names_the_reference(std::string_view line) {
  constexpr std::array<std::string_view, 4> starts = {"#!genome-build", "##description",
                                                      "##reference", "# reference_path"};
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return line.starts_with(start); });
}

/// Empty for a file that cannot be read, which is for its own reader to report.
std::string read_start(fs::path path) {
  std::error_code ignored;
  if (path.extension() == ".pgen" && !fs::exists(path.replace_extension(".pvar"), ignored)) {
    path += ".zst";
  }
  if (!fs::is_regular_file(path, ignored)) {
    return "";
  }
  std::string start(std::size_t{1} << 16, '\0');
  try {
    start.resize(open_byte_stream(path, 1)->read(start));
  } catch (const InputError&) {
    return "";
  }
  constexpr std::size_t bcf_preamble_bytes = 9;
  return start.starts_with("BCF\2") ? start.erase(0, bcf_preamble_bytes) : start;
}

}  // namespace

std::optional<std::string_view> declared_build(const fs::path& path) {
  const std::string start = read_start(path);
  std::set<std::string_view> by_length;
  std::set<std::string_view> by_name;
  for (std::string_view rest = start; rest.starts_with('#');) {
    const std::string_view line = take_line(rest);
    const auto holds = [&](std::string_view text) {
      return line.find(text) != std::string_view::npos;
    };
    for (const Build& build : builds) {
      if (line.starts_with("##contig") && std::ranges::any_of(build.lengths, holds)) {
        by_length.insert(build.name);
      }
      if (names_the_reference(line) && (holds(build.name) || holds(build.ucsc_name))) {
        by_name.insert(build.name);
      }
    }
  }
  const std::set<std::string_view>& found = by_length.empty() ? by_name : by_length;
  return found.size() == 1 ? std::optional(*found.begin()) : std::nullopt;
}

void require_one_build(std::span<const std::string> paths) {
  std::string_view first_build;
  std::string_view first_path;
  for (const std::string& path : paths) {
    const std::optional<std::string_view> build = declared_build(path);
    if (build && first_build.empty()) {
      first_build = *build;
      first_path = path;
    } else if (build && *build != first_build) {
      fail_input(
          "the header of {} declares the genome {}, but that of {} declares {}, so their positions "
          "do not match. Use "
          "files of one build; if one was lifted over, correct its header",
          first_path, first_build, path, *build);
    }
  }
}

}  // namespace cellwarp::io
