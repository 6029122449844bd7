#pragma once

#include <deque>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/matrix.hpp"

namespace cellwarp::io {

struct TableOptions {
  /// Without a header, rows may differ in width and every line that starts with `#` is a comment.
  bool header = true;
  /// Turn off for lists of names, which may hold spaces.
  bool split_on_spaces = true;
};

/// The text of a row, and the line on which it starts.
struct Record {
  std::string text;
  Index line = 0;
};

/// How a table was saved.
struct TableLayout {
  char separator = '\t';
  bool decimal_comma = false;
  std::vector<std::string> header;

  /// NaN if the field is missing; nothing if it is no number, or could be either of two (1,234).
  std::optional<double> number(std::string_view field) const;
};

/// Works out the layout from a table's first lines, none of them blank, and removes from `lines`
/// the header and everything above it. Throws InputError if a header is expected and not found.
TableLayout detect_layout(std::deque<Record>& lines, const TableOptions& options,
                          const std::filesystem::path& path);

/// True for an empty field, and for NA as R, pandas and Excel spell it.
bool is_missing(std::string_view field);

/// True for text that a spreadsheet would run as a formula.
bool looks_like_formula(std::string_view text);

}  // namespace cellwarp::io
