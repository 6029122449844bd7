#include "walk/gene_groups.hpp"

#include <unordered_map>

namespace cellwarp::walking {

std::vector<GeneGroup> group_by_gene(std::span<const Region> regions) {
  std::vector<GeneGroup> groups;
  std::unordered_map<std::string_view, std::size_t> positions;
  for (Index region = 0; region < std::ssize(regions); ++region) {
    if (const std::string& gene = regions[region].gene; !gene.empty()) {
      const auto [position, is_new] = positions.try_emplace(gene, groups.size());
      if (is_new) {
        groups.push_back({gene});
      }
      groups[position->second].regions.push_back(region);
    }
  }
  return groups;
}

}  // namespace cellwarp::walking
