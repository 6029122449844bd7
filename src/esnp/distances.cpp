#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "cellwarp/esnp.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/stage.hpp"
#include "stats/quantile.hpp"
#include "stats/rank_sum.hpp"
#include "walk/gene_groups.hpp"

namespace cellwarp {
namespace {

constexpr Index max_reported_pairs = 1'000'000;
constexpr Index max_permuted_pairs = 20'000;

/// Positions in a list of regions.
using Pairs = std::vector<std::pair<Index, Index>>;

/// The pairs within each group: all of them, or else `limit` drawn with replacement.
template <class Key>
Pairs pairs_within(const std::map<Key, std::vector<Index>>& groups, Index limit, Random random) {
  Index total = 0;
  for (const auto& [key, members] : groups) {
    total += std::ssize(members) * (std::ssize(members) - 1) / 2;
  }
  Pairs pairs;
  for (const auto& [key, members] : groups) {
    const auto size = static_cast<std::uint32_t>(members.size());
    if (total <= limit) {
      for (std::uint32_t i = 0; i < size; ++i) {
        std::for_each_n(members.begin(), i,
                        [&](Index earlier) { pairs.emplace_back(earlier, members[i]); });
      }
      continue;
    }
    const double share = 0.5 * size * (size - 1) / static_cast<double>(total);
    for (auto draws = static_cast<Index>(share * limit + random.uniform()); draws > 0; --draws) {
      const std::uint32_t first = random.below(size);
      pairs.emplace_back(members[first], members[(first + 1 + random.below(size - 1)) % size]);
    }
  }
  return pairs;
}

struct PairKinds {
  Pairs same_gene;
  Pairs same_label;
};

PairKinds find_pairs(const LabelledRegions& esnps, std::span<const Index> regions, Index limit,
                     Random random) {
  std::map<std::string_view, std::vector<Index>> by_gene;
  std::map<NodeId, std::vector<Index>> by_label;
  for (Index i = 0; i < std::ssize(regions); ++i) {
    if (const std::string& gene = esnps.regions[regions[i]].gene; !gene.empty()) {
      by_gene[gene].push_back(i);
    }
    if (const NodeId label = esnps.labels[regions[i]]; label >= 0) {
      by_label[label].push_back(i);
    }
  }
  return {pairs_within(by_gene, limit, random.fork(0)),
          pairs_within(by_label, limit, random.fork(1))};
}

std::vector<double> nonzero_distances(const Matrix<double>& points, std::span<const Index> regions,
                                      const Pairs& pairs) {
  std::vector<double> distances;
  distances.reserve(pairs.size());
  for (const auto& [first, second] : pairs) {
    const auto row = points.row(regions[first]);
    const double square =
        std::transform_reduce(row.begin(), row.end(), points.row(regions[second]).begin(), 0.0,
                              std::plus(), [](double a, double b) { return (a - b) * (a - b); });
    if (square > 0) {
      distances.push_back(std::sqrt(square));
    }
  }
  return distances;
}

std::vector<Index> with_points(const Matrix<double>& points, std::vector<Index> regions) {
  std::erase_if(regions, [&](Index region) {
    return std::ranges::any_of(points.row(region), [](double x) { return !std::isfinite(x); });
  });
  return regions;
}

/// One region for each gene and point, since a gene's eSNPs on one peak are a single observation.
std::vector<Index> without_repeats(const LabelledRegions& esnps, const Matrix<double>& points,
                                   std::vector<Index> regions) {
  std::set<std::pair<std::string_view, std::vector<double>>> seen;
  std::erase_if(regions, [&](Index region) {
    return !seen.insert({esnps.regions[region].gene,
                         {points.row(region).begin(), points.row(region).end()}})
                .second;
  });
  return regions;
}

double permutation_pval(const Context& context, const LabelledRegions& esnps,
                        const Matrix<double>& points, const std::vector<Index>& regions,
                        const DistanceOptions& options) {
  const PairKinds pairs = find_pairs(esnps, regions, max_permuted_pairs, Random(options.seed));
  const auto mean_difference = [&](std::span<const Index> arrangement) {
    const auto mean = [&](const Pairs& of_kind) {
      const std::vector<double> distances = nonzero_distances(points, arrangement, of_kind);
      return std::reduce(distances.begin(), distances.end()) /
             static_cast<double>(distances.size());
    };
    return std::abs(mean(pairs.same_gene) - mean(pairs.same_label));
  };
  const double observed = mean_difference(regions);
  std::vector<std::uint8_t> reaches(options.permutations);
  parallel_for(context, options.permutations, [&](Index round, int) {
    std::vector<Index> shuffled = regions;
    Random(options.seed, 1 + round).shuffle(shuffled.data(), std::ssize(shuffled));
    reaches[round] = mean_difference(shuffled) < observed * (1 - 1e-12) ? 0 : 1;
  });
  return (1.0 + std::ranges::count(reaches, 1)) / (1.0 + options.permutations);
}

}  // namespace

DistanceComparison compare_distances(const Context& context, const LabelledRegions& esnps,
                                     const Matrix<double>& points, const DistanceOptions& options) {
  const Stage stage(context, "distances");
  constexpr Index max_permutations = 10'000'000;
  if (points.rows() != std::ssize(esnps.regions) || options.permutations < 1 ||
      options.permutations > max_permutations) {
    fail_input("{} regions need as many points, not {}, and from 1 to {} permutations, not {}",
               esnps.regions.size(), points.rows(), max_permutations, options.permutations);
  }
  std::vector<Index> regions(points.rows());
  std::iota(regions.begin(), regions.end(), 0);
  regions = with_points(points, std::move(regions));
  const PairKinds pairs = find_pairs(esnps, regions, max_reported_pairs, Random(options.seed));
  const std::vector<double> same_gene = nonzero_distances(points, regions, pairs.same_gene);
  const std::vector<double> same_label = nonzero_distances(points, regions, pairs.same_label);
  if (same_gene.empty() || same_label.empty()) {
    fail_input(
        "no two distinct regions share a {}, so there is nothing to compare; label more eSNPs, "
        "with their genes",
        same_gene.empty() ? "gene" : "label");
  }
  return {
      std::ssize(same_gene),
      std::ssize(same_label),
      stats::median(same_gene),
      stats::median(same_label),
      std::exp(stats::rank_sum_log_pval(same_gene, same_label)),
      permutation_pval(context, esnps, points, without_repeats(esnps, points, regions), options)};
}

std::vector<GeneSpread> find_gene_spreads(const LabelledRegions& esnps,
                                          const Matrix<double>& points, double threshold) {
  if (points.rows() != std::ssize(esnps.regions)) {
    fail_input("{} regions need as many points, not {}", esnps.regions.size(), points.rows());
  }
  std::vector<GeneSpread> spreads;
  for (const auto& [gene, regions] : walking::group_by_gene(esnps.regions)) {
    const double distance = walking::largest_l1_distance(points, with_points(points, regions));
    spreads.push_back(
        {gene, distance, distance > threshold && esnps.divergent_genes.contains(gene)});
  }
  return spreads;
}

}  // namespace cellwarp
