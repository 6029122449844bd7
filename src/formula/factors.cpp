#include "formula/factors.hpp"

#include <unordered_map>

namespace cellwarp::formula {

Factor cross(const Factor& a, const Factor& b) {
  Factor both;
  both.codes.reserve(a.codes.size());
  std::unordered_map<Index, std::int32_t> codes;
  for (std::size_t row = 0; row < a.codes.size(); ++row) {
    const Index key = a.codes[row] * std::ssize(b.levels) + b.codes[row];
    const auto [entry, is_new] =
        codes.try_emplace(key, static_cast<std::int32_t>(both.levels.size()));
    if (is_new) {
      both.levels.push_back(a.levels[a.codes[row]] + ":" + b.levels[b.codes[row]]);
    }
    both.codes.push_back(entry->second);
  }
  return both;
}

bool refines(const Factor& fine, const Factor& coarse) {
  std::vector<std::int32_t> parents(fine.levels.size(), Factor::missing);
  for (std::size_t row = 0; row < fine.codes.size(); ++row) {
    std::int32_t& parent = parents[fine.codes[row]];
    if (parent != Factor::missing && parent != coarse.codes[row]) {
      return false;
    }
    parent = coarse.codes[row];
  }
  return true;
}

}  // namespace cellwarp::formula
