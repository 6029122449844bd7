// JASPAR and MEME motifs.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cellwarp/motifs.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/line_reader.hpp"

namespace cellwarp {
namespace {

constexpr std::string_view bases = "ACGT";
/// What MEME assumes where a matrix does not say how many sites it rests on.
constexpr double default_sites = 20;
constexpr double max_count = 1e12;

bool next_filled_line(io::LineReader& lines, std::string_view& line) {
  while (lines.next(line)) {
    line = trim(line);
    if (!line.empty() && !line.starts_with('#')) {
      return true;
    }
  }
  return false;
}

std::vector<double> parse_counts(const io::LineReader& lines, std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '[' || c == ']' || c == '|'; }, ' ');
  std::vector<double> counts;
  for (std::string_view rest = text, word = take_word(rest); !word.empty();
       word = take_word(rest)) {
    const std::optional<double> count = parse_double(word);
    if (!count || !(*count >= 0 && *count <= max_count)) {
      lines.fail(fmt::format("{} is no count or probability; give motifs in JASPAR or MEME text",
                             in_quotes(word)));
    }
    counts.push_back(*count);
  }
  return counts;
}

/// From `ID name`. A motif without a name is called by its ID.
Motif named_motif(std::string_view heading) {
  const std::string_view id = take_word(heading);
  const std::string_view name = take_word(heading);
  return {std::string(id), std::string(name.empty() ? id : name)};
}

std::vector<Motif> read_jaspar(io::LineReader& lines, std::string_view line) {
  std::vector<Motif> motifs;
  bool has_line = true;
  while (has_line) {
    const bool has_heading = line.starts_with('>');
    Motif motif = named_motif(has_heading ? line.substr(1) : lines.path().stem().string());
    has_line = !has_heading || next_filled_line(lines, line);
    for (std::size_t base = 0; base < bases.size(); ++base) {
      if (!has_line || line.starts_with('>')) {
        lines.fail(fmt::format("the motif {} has {} rows; it needs A, C, G and T", motif.id, base));
      }
      const bool names_base = to_lower(line.substr(0, 1)) == to_lower(bases.substr(base, 1));
      const std::vector<double> counts =
          parse_counts(lines, std::string(line.substr(names_base ? 1 : 0)));
      if (base > 0 && counts.size() != motif.counts.size()) {
        lines.fail(fmt::format("the row has {} counts, and the one above {}; make them equal",
                               counts.size(), motif.counts.size()));
      }
      motif.counts.resize(counts.size());
      for (std::size_t position = 0; position < counts.size(); ++position) {
        motif.counts[position][base] = counts[position];
      }
      has_line = next_filled_line(lines, line);
    }
    motifs.push_back(std::move(motif));
  }
  return motifs;
}

/// The number after `key`, as in `w= 8`.
std::optional<double> value_after(std::string_view line, std::string_view key) {
  const std::size_t position = line.find(key);
  line.remove_prefix(position == std::string_view::npos ? line.size() : position + key.size());
  return parse_double(take_word(line));
}

BaseValues read_background(io::LineReader& lines) {
  BaseValues background = {};
  for (std::string_view line; std::ranges::min(background) <= 0;) {
    if (!next_filled_line(lines, line) || bases.find(line.front()) == std::string_view::npos) {
      lines.fail("the background needs a frequency above 0 for each of A, C, G and T");
    }
    for (std::size_t base = 0; base < bases.size(); ++base) {
      const double value = value_after(line, bases.substr(base, 1)).value_or(background[base]);
      background[base] = value >= 1e-6 && value <= 1 ? value : 0;
    }
  }
  const double total = std::reduce(background.begin(), background.end());
  std::ranges::for_each(background, [&](double& value) { value /= total; });
  return background;
}

/// Reads the rows under the heading in `line`, and leaves there the first line after them.
bool read_meme_matrix(io::LineReader& lines, std::string_view& line, Motif& motif) {
  const std::optional<double> width = value_after(line, " w=");
  const double stated_sites = value_after(line, "nsites=").value_or(0);
  const double sites = stated_sites > 0 && stated_sites <= max_count ? stated_sites : default_sites;
  bool has_line = next_filled_line(lines, line);
  for (; has_line && (is_digit(line.front()) || line.front() == '.');
       has_line = next_filled_line(lines, line)) {
    const std::vector<double> row = parse_counts(lines, std::string(line));
    if (row.size() != bases.size()) {
      lines.fail(fmt::format("the row has {} numbers; a DNA motif has 4", row.size()));
    }
    motif.counts.push_back({sites * row[0], sites * row[1], sites * row[2], sites * row[3]});
  }
  if (width && *width != static_cast<double>(motif.counts.size())) {
    lines.fail(fmt::format("the motif {} has {} rows, not w= {}; the file may be cut short",
                           motif.id, motif.counts.size(), *width));
  }
  return has_line;
}

std::vector<Motif> read_meme(io::LineReader& lines, std::string_view line) {
  std::vector<Motif> motifs;
  BaseValues background = Motif().background;
  for (bool has_line = true; has_line;) {
    if (line.starts_with("letter-probability matrix") && !motifs.empty()) {
      has_line = read_meme_matrix(lines, line, motifs.back());
      continue;
    }
    if (line.starts_with("Background letter frequencies")) {
      background = read_background(lines);
    } else if (take_word(line) == "MOTIF") {
      motifs.push_back(named_motif(line));
      motifs.back().background = background;
    }
    has_line = next_filled_line(lines, line);
  }
  return motifs;
}

}  // namespace

std::vector<Motif> read_motifs(const std::filesystem::path& path) {
  io::LineReader lines(path);
  std::string_view line;
  std::vector<Motif> motifs;
  if (next_filled_line(lines, line)) {
    const bool is_meme =
        line.starts_with("MEME") || line.starts_with("MOTIF") || line.starts_with('*');
    motifs = is_meme ? read_meme(lines, line) : read_jaspar(lines, line);
  }
  if (motifs.empty()) {
    fail_input("{} holds no motifs; give them in JASPAR or MEME text", path.string());
  }
  for (const Motif& motif : motifs) {
    if (motif.counts.empty() || std::ssize(motif.counts) > max_motif_length) {
      fail_input("{}: the motif {} has {} positions; it needs from 1 to {}", path.string(),
                 motif.id, motif.counts.size(), max_motif_length);
    }
  }
  return motifs;
}

}  // namespace cellwarp
