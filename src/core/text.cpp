#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <vector>

namespace cellwarp {
namespace {

std::string loose_spelling(std::string_view name) {
  std::string spelling = to_lower(name);
  std::erase_if(spelling, [](char c) { return c == ' ' || c == '_' || c == '.' || c == '#'; });
  return spelling;
}

}  // namespace

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') {
      c = static_cast<char>(c - 'A' + 'a');
    }
  }
  return lower;
}

std::optional<double> parse_double(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) {
    return std::nullopt;
  }
  // from_chars gives no value for 1e-400, which as a p-value should read as 0.
  if (error == std::errc::result_out_of_range) {
    return std::strtod(std::string(text).c_str(), nullptr);
  }
  return value;
}

std::optional<Index> parse_integer(std::string_view text) {
  Index value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) {
    return value;
  }

  constexpr double largest_exact = 0x1p53;
  const std::optional<double> real = parse_double(text);
  if (!real || std::abs(*real) > largest_exact || std::trunc(*real) != *real) {
    return std::nullopt;
  }
  return static_cast<Index>(*real);
}

std::optional<Index> find_name(std::span<const std::string> names, std::string_view name) {
  if (const auto exact = std::ranges::find(names, name); exact != names.end()) {
    return exact - names.begin();
  }
  const std::string wanted = loose_spelling(name);
  const auto matches = [&](const std::string& other) { return loose_spelling(other) == wanted; };
  if (std::ranges::count_if(names, matches) != 1) {
    return std::nullopt;
  }
  return std::ranges::find_if(names, matches) - names.begin();
}

std::optional<Index> find_repeat(std::span<const std::string> names) {
  // Open addressing, since a million cell names pass through here whenever a file is opened.
  constexpr Index vacant = -1;
  std::vector<Index> slots(std::bit_ceil(2 * names.size() + 1), vacant);
  const std::size_t mask = slots.size() - 1;
  for (Index i = 0; i < std::ssize(names); ++i) {
    std::size_t slot = std::hash<std::string>()(names[i]) & mask;
    for (; slots[slot] != vacant; slot = (slot + 1) & mask) {
      if (names[slots[slot]] == names[i]) {
        return i;
      }
    }
    slots[slot] = i;
  }
  return std::nullopt;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string shown(text.substr(0, longest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' '; }, ' ');
  return fmt::format("'{}{}'", shown, text.size() > longest ? "..." : "");
}

std::string list_some(std::span<const std::string> names, Index limit) {
  if (names.empty()) {
    return "none";
  }
  const Index shown = std::min(limit, std::ssize(names));
  std::string list = in_quotes(names[0]);
  for (Index i = 1; i < shown; ++i) {
    list += ", " + in_quotes(names[i]);
  }
  if (shown < std::ssize(names)) {
    list += fmt::format(" and {} more", std::ssize(names) - shown);
  }
  return list;
}

}  // namespace cellwarp
