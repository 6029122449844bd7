#include "io/name_join.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/text.hpp"

namespace cellwarp::io {
namespace {

struct Rewrite {
  std::string_view difference;
  std::string (*apply)(std::string name);
};

std::string without_suffix(std::string name) {
  const std::size_t at = name.find_last_not_of("0123456789");
  if (at != std::string::npos && (name[at] == '-' || name[at] == '_')) {
    name.resize(at);
  }
  return name;
}

std::string without_prefix(std::string name) {
  return name.substr(name.find_last_of("_:#") + 1);
}

std::string as_r_name(std::string name) {
  std::ranges::replace_if(name, [](char c) { return c == '-' || c == ' '; }, '.');
  return !name.empty() && is_digit(name[0]) ? "X" + name : name;
}

std::string as_number(std::string name) {
  const std::optional<double> value = parse_double(name);
  return value ? fmt::format("{}", *value) : name;
}

constexpr std::array<Rewrite, 5> rewrites = {{
    {"in the way that R changes names", as_r_name},
    {"because one side was read as numbers", as_number},
    {"in letter case", [](std::string name) { return to_lower(name); }},
    {"by a suffix", without_suffix},
    {"by a prefix", without_prefix},
}};

std::vector<std::string> rewritten(std::span<const std::string> names, const Rewrite& rewrite) {
  std::vector<std::string> result;
  for (const std::string& name : names) {
    result.push_back(rewrite.apply(name));
  }
  return result;
}

}  // namespace

std::vector<Index> match_names(std::span<const std::string> names,
                               std::span<const std::string> reference) {
  std::unordered_map<std::string_view, Index> positions(reference.size());
  for (Index i = 0; i < std::ssize(reference); ++i) {
    positions.try_emplace(reference[i], i);
  }
  std::vector<Index> matches;
  for (const std::string& name : names) {
    const auto entry = positions.find(name);
    matches.push_back(entry == positions.end() ? -1 : entry->second);
  }
  return matches;
}

std::string explain_mismatch(std::span<const std::string> names,
                             std::span<const std::string> reference) {
  const std::string examples =
      fmt::format("One has {}; the other has {}", list_some(names, 3), list_some(reference, 3));
  for (const Rewrite& rewrite : rewrites) {
    const std::vector<Index> matches =
        match_names(rewritten(names, rewrite), rewritten(reference, rewrite));
    const auto first = std::ranges::find_if(matches, [](Index match) { return match >= 0; });
    if (first != matches.end()) {
      return fmt::format(
          "{}. {} and {} differ only {}; if they are the same, rename them in one file", examples,
          in_quotes(names[first - matches.begin()]), in_quotes(reference[*first]),
          rewrite.difference);
    }
  }
  return examples;
}

}  // namespace cellwarp::io
