#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cellwarp/matrix.hpp"

namespace cellwarp {

constexpr bool is_blank(char c) {
  return c == ' ' || c == '\t';
}
constexpr bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

constexpr std::string_view trim(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) {
    text.remove_prefix(1);
  }
  while (!text.empty() && is_blank(text.back())) {
    text.remove_suffix(1);
  }
  return text;
}

/// Removes the first blank-delimited word from `text` and returns it; empty if there is none.
constexpr std::string_view take_word(std::string_view& text) {
  while (!text.empty() && is_blank(text.front())) {
    text.remove_prefix(1);
  }
  std::size_t length = 0;
  while (length < text.size() && !is_blank(text[length])) {
    ++length;
  }
  const std::string_view word = text.substr(0, length);
  text.remove_prefix(length);
  return word;
}

/// Removes the first `separator` and all before it from `text`, and returns what came before.
constexpr std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view piece = text.substr(0, text.find(separator));
  text.remove_prefix(piece.size() == text.size() ? piece.size() : piece.size() + 1);
  return piece;
}

/// Removes the first line from `text`, and returns it without its LF or CRLF.
constexpr std::string_view take_line(std::string_view& text) {
  std::string_view line = take_until(text, '\n');
  if (line.ends_with('\r')) {
    line.remove_suffix(1);
  }
  return line;
}

/// Changes ASCII letters only.
std::string to_lower(std::string_view text);

/// Nothing unless the whole text is a decimal number, `inf` or `nan`.
std::optional<double> parse_double(std::string_view text);

/// Nothing unless the whole text is a whole number, which may be written as `1e+05` or `34.0`.
std::optional<Index> parse_integer(std::string_view text);

/// Finds `name` exactly, or else the one name that differs only in letter case, spaces, `_`, `.`
/// or `#`.
std::optional<Index> find_name(std::span<const std::string> names, std::string_view name);

/// The position of the first name that equals an earlier one.
std::optional<Index> find_repeat(std::span<const std::string> names);

/// For messages: `'text'`, shortened if long.
std::string in_quotes(std::string_view text);

/// For messages: `'a', 'b', 'c' and 7 more`, or `none`.
std::string list_some(std::span<const std::string> names, Index limit = 20);

}  // namespace cellwarp
