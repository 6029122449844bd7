#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/label_nodes.hpp"
#include "cellwarp/walk_inputs.hpp"

namespace cellwarp::walking {

struct GeneGroup {
  std::string gene;
  std::vector<Index> regions;
};

/// In order of first appearance, without the regions that have no gene.
std::vector<GeneGroup> group_by_gene(std::span<const Region> regions);

/// The nodes among the labels of some regions, each once and in order. `label_of` takes a position.
template <class LabelOf>
std::vector<NodeId> distinct_labels(std::span<const Index> regions, const LabelOf& label_of) {
  std::set<NodeId> labels;
  for (const Index region : regions) {
    if (label_of(region) >= 0) {
      labels.insert(label_of(region));
    }
  }
  return {labels.begin(), labels.end()};
}

}  // namespace cellwarp::walking
