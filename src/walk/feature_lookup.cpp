#include "walk/feature_lookup.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp::walking {
namespace {

GeneIndex index_of(const std::vector<std::string>& ids, const std::vector<std::string>& symbols) {
  std::vector<Gene> genes;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    genes.push_back({.id = ids[i], .symbol = symbols.empty() ? "" : symbols[i]});
  }
  return GeneIndex(genes);
}

}  // namespace

FeatureLookup::FeatureLookup(const Features& features)
    : by_name_(index_of(features.names, features.symbols)), by_id_(index_of(features.ids, {})) {}

std::optional<Index> FeatureLookup::find(std::string_view gene) const {
  for (const GeneIndex* index : {&by_name_, &by_id_}) {
    if (const auto matches = index->find(gene); !matches.empty()) {
      return matches.front();
    }
  }
  return std::nullopt;
}

void fail_no_shared_chromosome(const IntervalIndex& peaks, const ChromosomeIndex& chromosomes,
                               std::string_view what) {
  constexpr Index shown = 4;
  fail_input(
      "{} share no chromosome with the peaks: they are on {}, the peaks on {}. They "
      "probably come from another species or naming scheme; use files of one genome build",
      what, list_some(chromosomes.names(), shown), list_some(peaks.chromosomes().names(), shown));
}

}  // namespace cellwarp::walking
