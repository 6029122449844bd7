#include "io/matrices/matrix_market.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "core/fail.hpp"
#include "core/sparse_rows.hpp"
#include "core/text.hpp"
#include "io/matrices/stored_matrix.hpp"
#include "io/matrices/value_rule.hpp"

namespace cellwarp::io {
namespace {

using Header = MatrixMarketFile::Header;
constexpr std::string_view banner = "%%matrixmarket";

Header read_banner(LineReader& lines) {
  std::string_view line;
  lines.next(line);
  const std::string lower = to_lower(line);
  std::string_view rest = lower;
  std::array<std::string_view, 5> words;
  for (std::string_view& word : words) {
    word = take_word(rest);
  }
  const auto [start, object, layout, field, symmetry] = words;

  const bool is_known_field =
      field == "integer" || field == "real" || field == "double" || field == "pattern";
  if (start != banner || object != "matrix" || layout != "coordinate" || !is_known_field ||
      (symmetry != "general" && symmetry != "symmetric")) {
    fail_at_line(
        lines.path(), 1,
        fmt::format("expected '%%MatrixMarket matrix coordinate', then integer, real or pattern, "
                    "then general or symmetric, but found {}",
                    in_quotes(line)));
  }
  return {.has_values = field != "pattern", .is_symmetric = symmetry == "symmetric"};
}

Header read_header(LineReader& lines) {
  Header header = read_banner(lines);
  std::string_view line;
  do {
    if (!lines.next(line)) {
      lines.fail("the file ends before the line that gives the matrix's size");
    }
  } while (trim(line).empty() || line.starts_with('%'));

  std::string_view rest = line;
  for (Index* size : {&header.rows, &header.cols, &header.entries}) {
    *size = parse_integer(take_word(rest)).value_or(-1);
  }
  if (std::min({header.rows, header.cols, header.entries}) < 0 ||
      std::max(header.rows, header.cols) > max_matrix_side) {
    lines.fail(fmt::format(
        "expected the numbers of rows, columns (at most {} each) and entries, but found {}",
        max_matrix_side, in_quotes(line)));
  }
  if (header.is_symmetric && header.rows != header.cols) {
    lines.fail("a symmetric matrix must be square");
  }
  return header;
}

/// The entries of some lines of the file, 0-based.
struct alignas(64) Piece {
  Array<std::int32_t> rows;
  Array<std::int32_t> cols;
  Array<float> values;
  Index lines = 0;
  Index listed_entries = 0;
  /// The line at which parsing stopped, if it was malformed.
  std::optional<std::string_view> bad_line;
};

struct Triplet {
  Index row = 0;
  Index col = 0;
  double value = 1;
};

/// Reads digits and then `terminator`. Longer numbers than a side of the matrix are left alone.
bool take_number(const char*& next, char terminator, Index& number) {
  constexpr Index max_digits = 10;
  const char* start = next;
  std::uint64_t value = 0;
  for (; is_digit(*next); ++next) {
    value = value * 10 + static_cast<unsigned>(*next - '0');
  }
  number = static_cast<Index>(value);
  return next > start && next - start <= max_digits && *next++ == terminator;
}

/// The usual line: whole numbers, single spaces, a line feed. A line feed must lie ahead.
bool take_plain_line(const char*& next, bool has_value, Triplet& entry) {
  const char* cursor = next;
  Index value = 1;
  if (!take_number(cursor, ' ', entry.row) ||
      !take_number(cursor, has_value ? ' ' : '\n', entry.col) ||
      (has_value && !take_number(cursor, '\n', value))) {
    return false;
  }
  entry.value = static_cast<double>(value);
  next = cursor;
  return true;
}

/// Any other line. Gives row 0, which is outside the matrix, if it is malformed.
Triplet parse_line(std::string_view line, bool has_value) {
  const std::optional<Index> row = parse_integer(take_word(line));
  const std::optional<Index> col = parse_integer(take_word(line));
  const std::optional<double> value = has_value ? parse_double(take_word(line)) : 1;
  return row && col && value && trim(line).empty() ? Triplet{*row, *col, *value} : Triplet{};
}

void parse_piece(std::string_view text, const Header& header, Piece& piece) {
  const std::size_t most =
      (text.size() / std::string_view("1 1\n").size() + 1) * (header.is_symmetric ? 2 : 1);
  piece.rows.resize(most);
  piece.cols.resize(most);
  piece.values.resize(most);
  std::size_t count = 0;
  const auto add = [&](Index row, Index col, double value) {
    piece.rows[count] = static_cast<std::int32_t>(row - 1);
    piece.cols[count] = static_cast<std::int32_t>(col - 1);
    piece.values[count++] = static_cast<float>(value);
  };

  piece.lines = piece.listed_entries = 0;
  const char* const end = text.data() + text.size();
  const char* const end_of_whole_lines = text.data() + (text.rfind('\n') + 1);
  for (const char* next = text.data(); next < end; ++piece.lines) {
    const char* const start = next;
    Triplet entry;
    if (next >= end_of_whole_lines || !take_plain_line(next, header.has_values, entry)) {
      std::string_view rest(start, end);
      const std::string_view line = take_line(rest);
      next = end - rest.size();
      if (trim(line).empty() || line.starts_with('%')) {
        continue;
      }
      entry = parse_line(line, header.has_values);
    }
    if (entry.row < 1 || entry.row > header.rows || entry.col < 1 || entry.col > header.cols) {
      piece.bad_line = trim({start, std::find(start, end, '\n')});
      break;
    }
    ++piece.listed_entries;
    add(entry.row, entry.col, entry.value);
    if (header.is_symmetric && entry.row != entry.col) {
      add(entry.col, entry.row, entry.value);
    }
  }
  piece.rows.resize(count);
  piece.cols.resize(count);
  piece.values.resize(count);
}

/// How often an index differs from the one before it.
Index count_changes(std::span<const std::int32_t> indices) {
  return std::ranges::count(std::views::pairwise_transform(indices, std::not_equal_to()), true);
}

/// Judged on a fixed part of the first lines, so that the answer does not depend on the threads.
bool is_grouped_by_rows(std::string_view first_lines, const Header& header) {
  constexpr std::size_t sampled_bytes = std::size_t{1} << 16;
  Piece sample;
  parse_piece(first_lines.substr(0, sampled_bytes), header, sample);
  const Index row_changes = count_changes(sample.rows);
  const Index col_changes = count_changes(sample.cols);
  const bool is_shuffled =
      std::max(row_changes, col_changes) <= 2 * std::min(row_changes, col_changes);
  // Each piece of a shuffled file has an offset for every group, so few groups are best.
  return is_shuffled ? header.rows < header.cols : row_changes < col_changes;
}

EntryRun to_run(const Piece& piece, bool by_rows) {
  if (piece.values.empty()) {
    return {};
  }
  const Array<std::int32_t>& major = by_rows ? piece.rows : piece.cols;
  const Array<std::int32_t>& minor = by_rows ? piece.cols : piece.rows;
  const auto [lowest, highest] = std::ranges::minmax(major);
  return make_run(lowest, Index{highest} + 1, [&](auto emit) {
    for (std::size_t k = 0; k < major.size(); ++k) {
      emit(major[k], minor[k], piece.values[k]);
    }
  });
}

std::unique_ptr<EntryStore> make_store(const Context& context, const Header& header, Axis row_axis,
                                       bool by_rows) {
  auto store = std::make_unique<EntryStore>(context, by_rows ? row_axis : other_axis(row_axis),
                                            by_rows ? header.cols : header.rows,
                                            EntryStore::Order::arbitrary);
  store->extend_to(by_rows ? header.rows : header.cols);
  return store;
}

}  // namespace

bool MatrixMarketFile::has_banner(const std::filesystem::path& path) {
  LineReader lines(path);
  std::string_view line;
  return lines.next(line) && to_lower(line.substr(0, banner.size())) == banner;
}

MatrixMarketFile::MatrixMarketFile(const Context& context, const std::filesystem::path& path)
    : lines_(path, context.threads()), header_(read_header(lines_)) {}

std::unique_ptr<EntryStore> MatrixMarketFile::read_entries(const Context& context, Axis row_axis,
                                                           Values rule) {
  constexpr Index piece_bytes = Index{1} << 20;
  constexpr Index budget_per_piece = 64 * piece_bytes;
  const Index parts =
      std::clamp<Index>(context.memory_budget() / budget_per_piece, 1, context.threads());
  std::vector<Piece> pieces(parts);
  std::vector<EntryRun> runs(parts);
  std::unique_ptr<EntryStore> store;
  bool by_rows = false;
  Index line = lines_.line_number();
  Index entries = 0;

  for (std::string_view text; lines_.next_lines(parts * piece_bytes, text);) {
    parallel_for(context, parts, [&](Index i, int) {
      parse_piece(part_of_lines(text, i, parts), header_, pieces[i]);
      require_allowed(pieces[i].values, rule, lines_.path().string());
    });
    for (const Piece& piece : pieces) {
      line += piece.lines;
      entries += piece.listed_entries;
      if (piece.bad_line) {
        fail_at_line(
            lines_.path(), line + 1,
            fmt::format("expected a row from 1 to {}, a column from 1 to {}{}, but found {}",
                        header_.rows, header_.cols, header_.has_values ? " and a value" : "",
                        in_quotes(*piece.bad_line)));
      }
    }
    if (!store) {
      by_rows = is_grouped_by_rows(text, header_);
      store = make_store(context, header_, row_axis, by_rows);
    }
    parallel_for(context, parts, [&](Index i, int) { runs[i] = to_run(pieces[i], by_rows); });
    for (EntryRun& run : runs) {
      store->add(std::move(run));
    }
  }

  if (entries != header_.entries) {
    fail_input(
        "{}: the header promises {} entries, but the file has {}. It is truncated or was edited; "
        "copy it again",
        lines_.path().string(), header_.entries, entries);
  }
  return store ? std::move(store) : make_store(context, header_, row_axis, by_rows);
}

}  // namespace cellwarp::io
