#include "walk/published_rules.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "stats/standardizer.hpp"
#include "walk/gene_groups.hpp"

namespace cellwarp::walking {
namespace {

constexpr double specific_score = 2;
/// The paper asks for a distance of 40 between score vectors of 31 nodes.
constexpr double divergent_distance_per_node = 40.0 / 31;
constexpr Index regions_per_task = 256;

using stats::Standardizer;

template <class Use>
void for_each_scored(Workers workers, const RegionLabels& regions, const Use& use) {
  parallel_ranges(workers, std::ssize(regions.labels), regions_per_task,
                  [&](Index begin, Index end, int) {
                    for (Index region = begin; region < end; ++region) {
                      if (regions.labels[region].open_cells > 0) {
                        use(region);
                      }
                    }
                  });
}

/// The first allowed node of highest score, or `broad_label` if none is allowed.
template <class IsAllowed>
NodeId best_node(std::span<const float> scores, const IsAllowed& is_allowed) {
  NodeId best = broad_label;
  for (NodeId node = 0; node < std::ssize(scores); ++node) {
    if (is_allowed(node) && (best == broad_label || scores[node] > scores[best])) {
      best = node;
    }
  }
  return best;
}

NodeId specific_rule(const LabelNodes& nodes, std::span<const float> scores) {
  std::vector<bool> passes_below(nodes.size());
  for (NodeId node = 0; node < nodes.size(); ++node) {
    if (nodes.parents[node] != LabelNodes::no_parent &&
        (passes_below[node] || scores[node] > specific_score)) {
      passes_below[nodes.parents[node]] = true;
    }
  }
  return best_node(
      scores, [&](NodeId node) { return scores[node] > specific_score && !passes_below[node]; });
}

NodeId top_rule(const std::vector<bool>& eligible, std::span<const float> scores) {
  if (std::ranges::max(scores) < specific_score) {
    return broad_label;
  }
  return best_node(scores, [&](NodeId node) { return eligible[node]; });
}

/// A leaf keeps its value. An inner node gets half its own, and the whole of each child's.
void add_children(const LabelNodes& nodes, std::span<float> values) {
  const std::vector<float> own(values.begin(), values.end());
  for (NodeId node = nodes.leaves; node < nodes.size(); ++node) {
    values[node] /= 2;
  }
  for (NodeId node = 0; node < nodes.size(); ++node) {
    if (nodes.parents[node] != LabelNodes::no_parent) {
      values[nodes.parents[node]] += own[node];
    }
  }
}

}  // namespace

std::vector<bool> eligible_nodes(const LabelNodes& nodes, std::span<const std::string> ineligible) {
  std::vector<bool> eligible;
  for (NodeId node = 0; node < nodes.size(); ++node) {
    eligible.push_back(!nodes.is_root(node));
  }
  for (const std::string& name : ineligible) {
    const std::optional<Index> node = find_name(nodes.names, name);
    if (!node) {
      fail_input("the ineligible node {} is not in the tree; choose among {}", in_quotes(name),
                 list_some(nodes.names, 40));
    }
    eligible[*node] = false;
  }
  return eligible;
}

void apply_published_rules(const Context& context, const LabelNodes& nodes,
                           const std::vector<bool>& eligible, RegionLabels& regions) {
  regions.z = regions.influence;
  for_each_scored(context, regions, [&](Index region) {
    const auto z = regions.z.row(region);
    Standardizer across_nodes;
    std::ranges::for_each(z, [&](float value) { across_nodes.add(value); });
    std::ranges::transform(z, z.begin(), [&](float value) { return across_nodes.z(value); });
    if (!nodes.has_tree()) {
      regions.labels[region].flat =
          best_node(z, [&](NodeId node) { return z[node] > specific_score; });
    }
  });
  regions.scores = regions.z;
  if (!nodes.has_tree()) {
    return;
  }

  std::vector<Standardizer> across_regions(nodes.size());
  for_each_scored(1, regions, [&](Index region) {
    for (NodeId node = 0; node < nodes.size(); ++node) {
      across_regions[node].add(regions.z(region, node));
    }
  });
  for_each_scored(context, regions, [&](Index region) {
    const auto scores = regions.scores.row(region);
    for (NodeId node = 0; node < nodes.size(); ++node) {
      scores[node] = across_regions[node].z(scores[node]);
    }
    add_children(nodes, scores);
    if (!std::isnan(scores[0])) {
      regions.labels[region].tree_specific = specific_rule(nodes, scores);
      regions.labels[region].tree_top = top_rule(eligible, scores);
    }
  });
}

std::vector<GeneDivergence> find_divergent_genes(const Context& context, const LabelNodes& nodes,
                                                 std::span<const Region> regions,
                                                 const RegionLabels& labels) {
  const std::vector<GeneGroup> groups = group_by_gene(regions);
  const NodeId RegionLabel::* published =
      nodes.has_tree() ? &RegionLabel::tree_top : &RegionLabel::flat;
  std::vector<GeneDivergence> genes(groups.size());
  constexpr Index genes_per_task = 64;
  parallel_ranges(context, std::ssize(genes), genes_per_task, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      std::vector<Index> scored = groups[i].regions;
      std::erase_if(scored, [&](Index region) { return labels.labels[region].open_cells == 0; });
      GeneDivergence& gene = genes[i];
      gene.gene = groups[i].gene;
      gene.regions = std::ssize(groups[i].regions);
      gene.scored_regions = std::ssize(scored);
      gene.labels =
          distinct_labels(scored, [&](Index region) { return labels.labels[region].label; });
      gene.published_labels =
          distinct_labels(scored, [&](Index region) { return labels.labels[region].*published; });
      gene.max_distance = largest_l1_distance(labels.scores, scored);
      gene.divergent = nodes.any_unrelated(gene.labels);
      const bool is_far =
          !nodes.has_tree() || gene.max_distance > divergent_distance_per_node * nodes.size();
      gene.divergent_published = is_far && nodes.any_unrelated(gene.published_labels);
    }
  });
  return genes;
}

}  // namespace cellwarp::walking
