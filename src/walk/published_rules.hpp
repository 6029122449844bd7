#pragma once

#include <span>
#include <string>
#include <vector>

#include "cellwarp/walk.hpp"

// The scores and rules of Przytycki and Pollard, Genome Biology 2024 (H-eQTL).

namespace cellwarp::walking {

/// Whether the *top* rule may choose each node. Throws InputError for a name that is no node.
std::vector<bool> eligible_nodes(const LabelNodes& nodes, std::span<const std::string> ineligible);

/// From `regions.influence`, makes `z`, `scores` and the published labels.
void apply_published_rules(const Context& context, const LabelNodes& nodes,
                           const std::vector<bool>& eligible, RegionLabels& regions);

std::vector<GeneDivergence> find_divergent_genes(const Context& context, const LabelNodes& nodes,
                                                 std::span<const Region> regions,
                                                 const RegionLabels& labels);

}  // namespace cellwarp::walking
