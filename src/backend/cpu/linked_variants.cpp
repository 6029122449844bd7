#include "backend/cpu/linked_variants.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace cellwarp::cpu {
namespace {

constexpr Index parent_lookback = 192;
/// Well beyond the distance at which tables are cheaper.
constexpr Index useful_distance_per_word = 20;

std::vector<Index> usable_variants(const ScaledGenotypes& input) {
  std::vector<Index> variants;
  for (Index variant = 0; variant < input.scales.size(); ++variant) {
    if (input.scales[variant] > 0) {
      variants.push_back(variant);
    }
  }
  return variants;
}

}  // namespace

LinkedVariants::LinkedVariants(Workers workers, const ScaledGenotypes& input)
    : input_(input),
      variants_(usable_variants(input)),
      rounded_(workers, input.genotypes, variants_),
      parents_(variants_.size()) {
  std::vector<Index> members(variants_.size());
  std::iota(members.begin(), members.end(), 0);
  parallel_ranges(workers, std::ssize(members), 128, [&](Index begin, Index end, int) {
    for (Index member = begin; member < end; ++member) {
      if (!rounded_[member].needs_products) {
        parents_[member] = nearest_before(members, member);
      }
    }
  });
}

Index LinkedVariants::member_from(Index variant) const {
  return std::ranges::lower_bound(variants_, variant) - variants_.begin();
}

Index LinkedVariants::original(Index member) const {
  const auto [parent, distance] = parents_[member];
  const bool is_copy =
      parent != Parent::none && distance == 0 && rounded_[member].remainders.empty() &&
      rounded_[parent].remainders.empty() &&
      input_.genotypes.means[variant(member)] == input_.genotypes.means[variant(parent)] &&
      input_.scales[variant(member)] == input_.scales[variant(parent)];
  return is_copy ? parent : Parent::none;
}

Parent LinkedVariants::nearest_before(std::span<const Index> members, Index row) const {
  const std::int32_t copies = rounded_[members[row]].copies;
  const Index words = rounded_.plane_words();
  const std::uint64_t* own = rounded_.planes(members[row]).data();
  const Index sampled_words = ceil_div(words, 6);
  Parent best = {Parent::none, copies};
  const Index first = std::max<Index>(0, row - parent_lookback);
  for (Index other = row - 1; other >= first && best.distance > 0; --other) {
    const RoundedVariant& candidate = rounded_[members[other]];
    if (candidate.needs_products || std::abs(candidate.copies - copies) >= best.distance) {
      continue;
    }
    const std::uint64_t* theirs = rounded_.planes(members[other]).data();
    const auto distance_in = [&](Index begin, Index end) {
      std::int32_t distance = 0;
      for (Index word = begin; word < end; ++word) {
        distance += std::popcount(own[word] ^ theirs[word]) +
                    std::popcount(own[words + word] ^ theirs[words + word]);
      }
      return distance;
    };
    // The first donors show whether a variant can be near enough to matter.
    const std::int32_t sampled = distance_in(0, sampled_words);
    const Index useful = std::min<Index>(best.distance, words * useful_distance_per_word);
    if (sampled * words > useful * sampled_words * 5 / 4) {
      continue;
    }
    const std::int32_t distance = sampled + distance_in(sampled_words, words);
    if (distance < best.distance) {
      best = {static_cast<std::int32_t>(other), distance};
    }
  }
  return best;
}

}  // namespace cellwarp::cpu
