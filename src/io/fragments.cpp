#include "io/fragments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "io/line_reader.hpp"

namespace cellwarp::io {
namespace {

std::optional<Fragment> parse_fragment(std::string_view line) {
  const std::string_view chromosome = take_word(line);
  const std::optional<Index> start = parse_integer(take_word(line));
  const std::optional<Index> end = parse_integer(take_word(line));
  const std::string_view barcode = take_word(line);
  if (!start || !end || *start < 0 || *end < *start || barcode.empty()) {
    return std::nullopt;
  }
  return Fragment{chromosome, *start, *end, barcode, line};
}

struct alignas(64) Part {
  std::vector<Fragment> fragments;
  Index lines = 0;
  std::optional<std::string_view> bad_line;

  void parse(std::string_view text) {
    fragments.clear();
    for (lines = 0; !text.empty(); ++lines) {
      const std::string_view line = take_line(text);
      if (line.empty() || line.starts_with('#')) {
        continue;
      }
      const std::optional<Fragment> fragment = parse_fragment(line);
      if (!fragment) {
        bad_line = line;
        return;
      }
      fragments.push_back(*fragment);
    }
  }
};

}  // namespace

bool looks_like_barcode(std::string_view name) {
  constexpr int shortest_barcode = 12;
  int run = 0;
  for (const char c : name) {
    run = c == 'A' || c == 'C' || c == 'G' || c == 'T' ? run + 1 : 0;
    if (run == shortest_barcode) {
      return true;
    }
  }
  return false;
}

bool is_fragments_file(const std::filesystem::path& path, bool any_barcode) {
  LineReader lines(path);
  std::string_view line;
  do {
    if (!lines.next(line)) {
      return false;
    }
  } while (line.empty() || line.starts_with('#'));

  const std::optional<Fragment> fragment = parse_fragment(line);
  if (!fragment || !(any_barcode || looks_like_barcode(fragment->barcode))) {
    return false;
  }
  line = fragment->further_fields;
  const std::string_view reads = take_word(line);
  const std::string_view strand = take_word(line);
  return (reads.empty() || parse_integer(reads)) && strand.size() <= 1 && trim(line).empty();
}

void scan_fragments(const Context& context, const std::filesystem::path& path,
                    const std::function<void(std::span<const Fragment>, Index)>& visit,
                    const std::function<void()>& finish_round) {
  constexpr Index part_bytes = Index{1} << 21;
  const Index count = context.threads();
  LineReader lines(path, context.threads());
  std::vector<Part> parts(count);
  Index line = 0;
  for (std::string_view text; lines.next_lines(count * part_bytes, text);) {
    parallel_for(context, count, [&](Index i, int) {
      parts[i].parse(part_of_lines(text, i, count));
      visit(parts[i].fragments, i);
    });
    for (const Part& part : parts) {
      line += part.lines;
      if (part.bad_line) {
        fail_at_line(
            path, line + 1,
            fmt::format("expected a chromosome, a start, an end and a barcode, but found {}",
                        in_quotes(*part.bad_line)));
      }
    }
    finish_round();
  }
}

}  // namespace cellwarp::io
