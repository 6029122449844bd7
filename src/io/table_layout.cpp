#include "io/table_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "cellwarp/errors.hpp"
#include "core/text.hpp"
#include "io/field_splitter.hpp"
#include "io/line_reader.hpp"

namespace cellwarp::io {
namespace {

/// True for 1,234 (or 1.234, by `mark`), where the mark may equally group thousands.
bool may_group_thousands(std::string_view field, char mark) {
  if (field.starts_with('-') || field.starts_with('+')) {
    field.remove_prefix(1);
  }
  const std::size_t at = field.find(mark);
  return at >= 1 && at <= 3 && field.size() == at + 4 && field[0] != '0' &&
         std::ranges::count_if(field, is_digit) == std::ssize(field) - 1;
}

std::optional<double> parse_with_decimal_comma(std::string_view field) {
  const std::size_t comma = field.find(',');
  if (comma == std::string_view::npos) {
    return std::nullopt;
  }
  std::string with_point(field);
  with_point[comma] = '.';
  return parse_double(with_point);
}

bool is_comment(const Record& line) {
  return line.text.starts_with('#');
}

/// The commonest number of fields in a line, and how many lines have it.
struct UsualWidth {
  Index fields = 0;
  Index lines = 0;
};

UsualWidth usual_width(const std::deque<Record>& lines, char separator) {
  FieldSplitter splitter(separator);
  std::map<Index, Index> lines_by_width;
  const bool only_comments = std::ranges::all_of(lines, is_comment);
  for (const Record& line : lines) {
    if (is_comment(line) && !only_comments) {
      continue;
    }
    if (splitter.split(line.text)) {
      ++lines_by_width[std::ssize(splitter.fields())];
    }
  }
  UsualWidth usual;
  for (const auto& [fields, count] : lines_by_width) {
    if (count >= usual.lines) {
      usual = {fields, count};
    }
  }
  return usual;
}

/// Tabs if most lines have one; otherwise the separator that gives most lines the same width.
char detect_separator(const std::deque<Record>& lines, const TableOptions& options) {
  char best = '\t';
  if (usual_width(lines, best).fields > 1) {
    return best;
  }
  Index most_lines = 0;
  for (const char separator : {';', ',', '|', ' '}) {
    if (!options.split_on_spaces && (separator == ' ' || separator == '|')) {
      continue;
    }
    const UsualWidth usual = usual_width(lines, separator);
    if (usual.fields > 1 && usual.lines > most_lines) {
      best = separator;
      most_lines = usual.lines;
    }
  }
  return best;
}

bool detect_decimal_comma(const std::deque<Record>& lines, char separator) {
  FieldSplitter splitter(separator);
  bool has_decimal_point = false;
  for (const Record& line : lines) {
    splitter.split(line.text);
    for (const std::string_view field : splitter.fields()) {
      if (parse_with_decimal_comma(field) && !may_group_thousands(field, ',')) {
        return true;
      }
      has_decimal_point |=
          field.contains('.') && parse_double(field) && !may_group_thousands(field, '.');
    }
  }
  // Semicolons are used because the comma is taken.
  return separator == ';' && !has_decimal_point;
}

/// What tells a header from a title and from a row.
struct LineShape {
  Index fields = 0;
  Index filled = 0;  ///< Fields up to the last that is not empty.
  bool has_number = false;
  bool gap_follows = false;
};

class HeaderFinder {
 public:
  HeaderFinder(const std::deque<Record>& lines, char separator)
      : lines_(lines), fields_(usual_width(lines, separator).fields) {
    FieldSplitter splitter(separator);
    for (const Record& line : lines) {
      splitter.split(line.text);
      const LineShape shape = shape_of(splitter.fields());
      if (!shapes_.empty()) {
        const bool skips_a_line = line.line > lines[shapes_.size() - 1].line + 1;
        shapes_.back().gap_follows = skips_a_line || shape.filled == 0;
      }
      if (shape.fields == fields_ && !is_comment(line)) {
        filled_ = std::max(filled_, shape.filled);
      }
      shapes_.push_back(shape);
    }
  }

  std::optional<std::size_t> find() const {
    for (std::size_t i = 0; i < shapes_.size(); ++i) {
      if (shapes_[i].filled == 0) {
        continue;
      }
      if (is_comment(lines_[i]) ? is_commented_header(i) : !is_title(i)) {
        return i;
      }
    }
    return std::nullopt;
  }

  /// True if the rows have one field more than line `i`, as when R writes row names.
  bool is_one_short(std::size_t i) const {
    return shapes_[i].fields == fields_ - 1 && filled_ == fields_;
  }

  /// The number of columns, without empty trailing ones, if line `i` is the header.
  Index width(std::size_t i) const {
    if (is_one_short(i)) {
      return fields_;
    }
    return std::max(shapes_[i].filled, std::min(shapes_[i].fields, filled_));
  }

 private:
  static LineShape shape_of(std::span<const std::string_view> fields) {
    LineShape shape{.fields = std::ssize(fields)};
    for (Index i = 0; i < shape.fields; ++i) {
      if (!fields[i].empty()) {
        shape.filled = i + 1;
      }
      shape.has_number = shape.has_number || fields[i] == "NA" || parse_double(fields[i]) ||
                         parse_with_decimal_comma(fields[i]);
    }
    return shape;
  }

  /// True if the line after `i` is all words, in a table whose rows hold numbers.
  bool words_follow(std::size_t i) const {
    return i + 1 < shapes_.size() && !shapes_[i + 1].has_number && shapes_.back().has_number;
  }

  bool names_every_column(std::size_t i) const {
    return shapes_[i].filled >= filled_ && shapes_[i].filled <= fields_;
  }

  /// BED-like tables put `#` before their header.
  bool is_commented_header(std::size_t i) const {
    const bool is_last_comment = i + 1 == lines_.size() || !is_comment(lines_[i + 1]);
    return is_last_comment && filled_ >= 2 && names_every_column(i) &&
           !lines_[i].text.starts_with("##") && !words_follow(i);
  }

  bool is_title(std::size_t i) const {
    const LineShape& shape = shapes_[i];
    if (filled_ < 2) {
      return false;
    }
    if (shape.filled == 1) {
      const bool is_phrase = lines_[i].text.find(' ') != std::string::npos;
      return !is_one_short(i) || is_phrase || shape.gap_follows || words_follow(i);
    }
    if (names_every_column(i)) {
      return false;
    }
    return words_follow(i) || (shape.gap_follows && !is_one_short(i));
  }

  const std::deque<Record>& lines_;
  std::vector<LineShape> shapes_;
  Index fields_;
  Index filled_ = 0;
};

std::vector<std::string> take_header(std::deque<Record>& lines, char separator,
                                     const std::filesystem::path& path) {
  const HeaderFinder finder(lines, separator);
  const std::optional<std::size_t> position = finder.find();
  if (!position) {
    throw InputError(fmt::format("{}: the table is empty, or has no header row", path.string()));
  }
  FieldSplitter splitter(separator);
  if (!splitter.split(lines[*position].text)) {
    fail_at_line(path, lines[*position].line,
                 "a quoted name in the header does not end on its line. Remove the line break");
  }
  std::vector<std::string> header(finder.is_one_short(*position) ? 1 : 0);
  header.insert(header.end(), splitter.fields().begin(), splitter.fields().end());
  header.resize(finder.width(*position));
  lines.erase(lines.begin(), lines.begin() + static_cast<Index>(*position) + 1);
  return header;
}

}  // namespace

std::optional<double> TableLayout::number(std::string_view field) const {
  if (field.size() == 1 && is_digit(field[0])) {
    return field[0] - '0';  // Most of a table of counts.
  }
  if (const std::optional<double> value = parse_double(field)) {
    return decimal_comma && may_group_thousands(field, '.') ? std::nullopt : value;
  }
  constexpr std::string_view typeset_minus = "\u2212";
  if (field.starts_with(typeset_minus) &&
      field.find_first_of("0123456789") == typeset_minus.size()) {
    const std::optional<double> magnitude = number(field.substr(typeset_minus.size()));
    return magnitude ? std::optional(-*magnitude) : std::nullopt;
  }
  if (is_missing(field) || field == ".") {
    return std::numeric_limits<double>::quiet_NaN();
  }
  if (!decimal_comma && may_group_thousands(field, ',')) {
    return std::nullopt;
  }
  return parse_with_decimal_comma(field);
}

TableLayout detect_layout(std::deque<Record>& lines, const TableOptions& options,
                          const std::filesystem::path& path) {
  TableLayout layout;
  layout.separator = detect_separator(lines, options);
  if (options.header) {
    layout.header = take_header(lines, layout.separator, path);
  }
  layout.decimal_comma = detect_decimal_comma(lines, layout.separator);
  return layout;
}

bool is_missing(std::string_view field) {
  constexpr std::array<std::string_view, 10> spellings = {"",    "NA",   "NaN",  "nan",  "N/A",
                                                          "n/a", "#N/A", "<NA>", "NULL", "null"};
  return std::ranges::find(spellings, field) != spellings.end();
}

bool looks_like_formula(std::string_view text) {
  constexpr std::string_view starters = "=+-@";
  return text.size() > 1 && starters.find(text[0]) != std::string_view::npos && !parse_double(text);
}

}  // namespace cellwarp::io
