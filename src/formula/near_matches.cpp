#include "formula/near_matches.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/text.hpp"

namespace cellwarp::formula {
namespace {

/// Levenshtein's distance.
Index edit_distance(std::string_view a, std::string_view b) {
  std::vector<Index> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    Index diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const Index replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string suggest(std::span<const std::string> names, std::string_view wanted) {
  constexpr std::size_t longest_compared = 100;
  const std::string slip = to_lower(wanted.substr(0, longest_compared));
  const Index allowed = std::max<Index>(2, std::ssize(slip) / 3);
  std::vector<std::pair<Index, std::string>> ranked;
  for (const std::string& name : names) {
    const std::string candidate = to_lower(name.substr(0, longest_compared));
    const Index distance = edit_distance(candidate, slip);
    const bool holds_it = slip.size() > 2 && candidate.find(slip) != std::string::npos;
    if (distance <= allowed || holds_it) {
      ranked.emplace_back(distance, name);
    }
  }
  std::ranges::sort(ranked);
  std::vector<std::string> near;
  for (auto& [distance, name] : ranked) {
    near.push_back(std::move(name));
  }
  return near.empty() ? "" : " (near matches: " + list_some(near, 5) + ")";
}

}  // namespace cellwarp::formula
