// Cross-tabulations of labels: against interval sets, and against each other.

#include <algorithm>
#include <map>

#include "cellwarp/esnp.hpp"
#include "stats/standardizer.hpp"
#include "walk/feature_lookup.hpp"
#include "walk/gene_groups.hpp"

namespace cellwarp {
namespace {

using Tally = std::map<std::vector<NodeId>, Index>;

std::vector<LabelSetCount> largest_first(const Tally& tally) {
  std::vector<LabelSetCount> counts;
  for (const auto& [labels, count] : tally) {
    counts.push_back({labels, count});
  }
  std::ranges::stable_sort(counts, std::greater(), &LabelSetCount::count);
  return counts;
}

std::vector<NodeId> leaves_above(std::span<const double> z, double threshold) {
  std::vector<NodeId> leaves;
  for (NodeId leaf = 0; leaf < std::ssize(z); ++leaf) {
    if (z[leaf] > threshold) {
      leaves.push_back(leaf);
    }
  }
  return leaves;
}

std::vector<std::vector<Index>> find_sets(std::span<const Region> regions,
                                          std::span<const IntervalSet> sets) {
  std::vector<Interval> intervals;
  std::vector<Index> set_of_interval;
  for (Index set = 0; set < std::ssize(sets); ++set) {
    intervals.insert(intervals.end(), sets[set].intervals.begin(), sets[set].intervals.end());
    set_of_interval.resize(intervals.size(), set);
  }
  const IntervalIndex index(intervals);
  walking::require_shared_chromosome(index, regions, &Region::interval, "the regions");

  std::vector<std::vector<Index>> sets_of_region;
  for (const Region& region : regions) {
    std::vector<Index>& hits = sets_of_region.emplace_back(index.overlapping(region.interval));
    std::ranges::transform(hits, hits.begin(),
                           [&](Index interval) { return set_of_interval[interval]; });
    hits.erase(std::unique(hits.begin(), hits.end()), hits.end());
  }
  return sets_of_region;
}

}  // namespace

Matrix<double> leaf_z(const LabelledRegions& esnps) {
  Matrix<double> z(esnps.z.rows(), esnps.nodes.leaves);
  for (Index region = 0; region < z.rows(); ++region) {
    const auto values = esnps.z.row(region).first(z.cols());
    stats::Standardizer across_leaves;
    std::ranges::for_each(values, [&](double value) { across_leaves.add(value); });
    std::ranges::transform(values, z.row(region).begin(),
                           [&](double value) { return across_leaves.z(value); });
  }
  return z;
}

SetOverlap overlap_with_sets(const LabelledRegions& esnps, std::span<const IntervalSet> sets) {
  SetOverlap result{.sets_of_region = find_sets(esnps.regions, sets),
                    .counts = Matrix<Index>(esnps.nodes.size() + 1, std::ssize(sets) + 1, 0)};
  double labelled = 0;
  double in_sets = 0;
  for (std::size_t region = 0; region < esnps.regions.size(); ++region) {
    const NodeId label = esnps.labels[region];
    if (label == no_label) {
      continue;
    }
    const std::vector<Index>& hits = result.sets_of_region[region];
    const auto counts = result.counts.row(label == broad_label ? esnps.nodes.size() : label);
    std::ranges::for_each(hits, [&](Index set) { ++counts[set]; });
    counts.back() += hits.empty() ? 1 : 0;
    labelled += label >= 0 ? 1 : 0;
    in_sets += label >= 0 && !hits.empty() ? 1 : 0;
  }
  result.labelled_share_in_sets = in_sets / labelled;

  for (const walking::GeneGroup& group : walking::group_by_gene(esnps.regions)) {
    const std::vector<NodeId> own_sets = walking::distinct_labels(group.regions, [&](Index region) {
      const std::vector<Index>& hits = result.sets_of_region[region];
      return hits.size() == 1 ? static_cast<NodeId>(hits[0]) : no_label;
    });
    result.genes.push_back({group.gene, {own_sets.begin(), own_sets.end()}});
  }
  return result;
}

UpsetCounts count_label_sets(const LabelledRegions& esnps) {
  Tally genes;
  for (const walking::GeneGroup& group : walking::group_by_gene(esnps.regions)) {
    if (esnps.divergent_genes.contains(group.gene)) {
      ++genes[walking::distinct_labels(group.regions,
                                       [&](Index region) { return esnps.labels[region]; })];
    }
  }
  const Matrix<double> z = leaf_z(esnps);
  Tally above_2;
  Tally above_1;
  for (Index region = 0; region < z.rows(); ++region) {
    if (const auto strong = leaves_above(z.row(region), 2); !strong.empty()) {
      ++above_2[strong];
    } else if (const auto weak = leaves_above(z.row(region), 1); !weak.empty()) {
      ++above_1[weak];
    }
  }
  return {largest_first(genes), largest_first(above_2), largest_first(above_1)};
}

}  // namespace cellwarp
