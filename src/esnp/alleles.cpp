#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "cellwarp/esnp.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "stats/false_discovery.hpp"
#include "stats/quantile.hpp"
#include "stats/rank_sum.hpp"
#include "walk/gene_groups.hpp"

namespace cellwarp {
namespace {

/// Judges a variant's stronger allele by the controls.
class Controls {
 public:
  explicit Controls(const ReporterRatios& ratios)
      : negatives_(ratios.negative_controls),
        floor_(stats::median(ratios.negative_controls)),
        ceiling_(stats::median(ratios.positive_controls)) {
    std::ranges::sort(negatives_);
  }

  void judge(const ReporterRatios::Variant& variant, AlleleEffect& effect) const {
    const double activity = std::max(variant.reference, variant.alternative);
    effect.relative_activity = std::log(activity / floor_) / std::log(ceiling_ / floor_);
    const auto as_active = negatives_.end() - std::ranges::lower_bound(negatives_, activity);
    // Doubled, since either allele could have been the stronger.
    effect.activity_pval = negatives_.empty()
                               ? std::nan("")
                               : std::min(1.0, 2 * (1.0 + as_active) / (1.0 + negatives_.size()));
  }

 private:
  std::vector<double> negatives_;
  double floor_;
  double ceiling_;
};

std::vector<ControlComparison> compare_with_controls(const ReporterRatios& ratios) {
  std::vector<double> variants;
  for (const ReporterRatios::Variant& variant : ratios.variants) {
    variants.push_back(variant.reference);
  }
  using Kind = std::pair<std::string, std::vector<double>>;
  const std::array kinds = {Kind("positive", ratios.positive_controls), Kind("variants", variants),
                            Kind("negative", ratios.negative_controls)};
  std::vector<ControlComparison> comparisons;
  for (auto first = kinds.begin(); first != kinds.end(); ++first) {
    for (auto second = first + 1; second != kinds.end(); ++second) {
      if (!first->second.empty() && !second->second.empty()) {
        comparisons.push_back({first->first, second->first, stats::median(first->second),
                               stats::median(second->second),
                               stats::rank_sum_log_pval(first->second, second->second)});
      }
    }
  }
  return comparisons;
}

/// Ranks the measured eSNPs of each gene. A variant that is listed twice for a gene counts once.
void rank_within_genes(const LabelledRegions& esnps, std::span<const Index> variant_of_region,
                       AlleleEffects& result) {
  for (const walking::GeneGroup& group : walking::group_by_gene(esnps.regions)) {
    std::vector<Index> ranked;
    std::set<std::string_view> seen;
    for (const Index region : group.regions) {
      if (variant_of_region[region] >= 0 && seen.insert(esnps.regions[region].name).second) {
        ranked.push_back(variant_of_region[region]);
      }
    }
    if (ranked.empty()) {
      continue;
    }
    std::ranges::stable_sort(ranked, std::greater(),
                             [&](Index i) { return std::abs(result.variants[i].effect); });
    for (Index place = 0; place < std::ssize(ranked); ++place) {
      result.variants[ranked[place]].rank = place + 1;
    }
    GeneAlleles gene{group.gene, ranked[0]};
    if (ranked.size() > 1) {
      gene.second = ranked[1];
      const std::array labels = {esnps.labels[result.variants[ranked[0]].region],
                                 esnps.labels[result.variants[ranked[1]].region]};
      gene.has_divergent_second = result.variants[ranked[1]].functional &&
                                  std::ranges::min(labels) >= 0 &&
                                  esnps.nodes.any_unrelated(labels);
    }
    result.genes.push_back(gene);
  }
}

}  // namespace

AlleleEffects rank_allele_effects(const Context& context, const LabelledRegions& esnps,
                                  const ReporterRatios& ratios, double threshold) {
  std::unordered_map<std::string_view, const ReporterRatios::Variant*> by_name;
  for (const ReporterRatios::Variant& variant : ratios.variants) {
    by_name.emplace(variant.name, &variant);
  }
  const Controls controls(ratios);
  AlleleEffects result{.controls = compare_with_controls(ratios)};
  std::vector<Index> variant_of_region(esnps.regions.size(), -1);
  std::vector<double> pvals;
  for (Index region = 0; region < std::ssize(esnps.regions); ++region) {
    if (const auto found = by_name.find(esnps.regions[region].name); found != by_name.end()) {
      AlleleEffect effect{
          .region = region,
          .effect = std::log(found->second->alternative / found->second->reference)};
      effect.functional = std::abs(effect.effect) > threshold;
      controls.judge(*found->second, effect);
      variant_of_region[region] = std::ssize(result.variants);
      result.variants.push_back(effect);
      pvals.push_back(effect.activity_pval);
    }
  }
  if (result.variants.empty()) {
    fail_input(
        "no variant with ratios is among the regions, which have names such as {}; name the "
        "variants alike in both",
        in_quotes(esnps.regions.empty() ? "" : esnps.regions.front().name));
  }
  context.count_dropped("regions_without_ratios", std::ranges::count(variant_of_region, -1));
  const std::vector<double> fdr = stats::benjamini_hochberg(pvals);
  for (std::size_t i = 0; i < fdr.size(); ++i) {
    result.variants[i].activity_fdr = fdr[i];
  }
  rank_within_genes(esnps, variant_of_region, result);
  return result;
}

}  // namespace cellwarp
