#include "formula/scanner.hpp"

#include <algorithm>
#include <charconv>

#include "cellwarp/formula.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp::formula {
namespace {

bool is_space(char c) {
  return is_blank(c) || c == '\n' || c == '\r';
}

Index count_characters(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

bool is_name_part(char c) {
  const bool is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c & 0x80) != 0;
  return is_letter || is_digit(c) || c == '.' || c == '_';
}

Scanner::Scanner(std::string_view what, std::string_view text) : what_(what), text_(text) {
  if (std::ssize(text) > Formula::max_length) {
    fail_input("the {} has {} characters, and the limit is {}", what, text.size(),
               Formula::max_length);
  }
}

Index Scanner::position() {
  while (position_ < std::ssize(text_) && is_space(text_[position_])) {
    ++position_;
  }
  return position_;
}

bool Scanner::take(std::string_view symbol) {
  if (!rest().starts_with(symbol)) {
    return false;
  }
  skip(std::ssize(symbol));
  return true;
}

void Scanner::expect(std::string_view symbol) {
  if (!take(symbol)) {
    fail_expecting(in_quotes(symbol));
  }
}

std::optional<double> Scanner::take_number() {
  const std::string_view text = rest();
  if (text.empty() || !(is_digit(text.front()) || text.front() == '.')) {
    return std::nullopt;
  }
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) {
    return std::nullopt;
  }
  skip(end - text.data());
  return number;
}

std::optional<std::string> Scanner::take_name() {
  if (std::optional<std::string> quoted = take_quoted('`')) {
    return quoted;
  }
  const std::string_view text = rest();
  const Index length = std::ranges::find_if_not(text, is_name_part) - text.begin();
  if (length == 0 || is_digit(text.front())) {
    return std::nullopt;
  }
  skip(length);
  return std::string(text.substr(0, length));
}

std::optional<std::string> Scanner::take_string() {
  return take_quoted(rest().starts_with('"') ? '"' : '\'');
}

std::optional<std::string> Scanner::take_quoted(char quote) {
  const std::string_view text = rest();
  if (!text.starts_with(quote)) {
    return std::nullopt;
  }
  const std::size_t end = text.find(quote, 1);
  if (end == std::string_view::npos) {
    fail(position(), fmt::format("this {} is never closed", quote));
  }
  skip(static_cast<Index>(end) + 1);
  return std::string(text.substr(1, end - 1));
}

void Scanner::fail(Index place, std::string_view problem) const {
  constexpr Index shown_each_side = 80;
  const Index first = std::max<Index>(0, place - shown_each_side);
  std::string shown(text_.substr(first, place - first + shown_each_side));
  std::ranges::replace_if(shown, is_space, ' ');
  const std::string indent(count_characters(text_.substr(first, place - first)), ' ');
  fail_input("in the {} at character {}: {}\n  {}\n  {}^", what_,
             count_characters(text_.substr(0, place)) + 1, problem, shown, indent);
}

void Scanner::fail_expecting(std::string_view wanted) {
  const std::string found = at_end() ? "the end" : in_quotes(rest());
  fail(position(), fmt::format("expected {}, but found {}", wanted, found));
}

Scanner::Nested::Nested(Scanner& scanner) : scanner_(scanner) {
  if (scanner.depth_ == Formula::max_nesting) {
    scanner.fail(scanner.position(),
                 fmt::format("the nesting is deeper than the limit of {}", Formula::max_nesting));
  }
  ++scanner.depth_;
}

}  // namespace cellwarp::formula
