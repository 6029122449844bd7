#include <algorithm>
#include <tuple>

#include "cellwarp/pseudobulk.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp {
namespace {

/// By the ID if the file has one. An Ensembl ID that the annotation lacks is a retired gene, whose
/// symbol may since have passed to another.
std::span<const Index> candidates(const GeneIndex& index, const Features& features, Index feature) {
  for (const std::vector<std::string>* names :
       {&features.ids, &features.names, &features.symbols}) {
    if (names->empty()) {
      continue;
    }
    const std::span<const Index> found = index.find((*names)[feature]);
    if (!found.empty() || (index.has_ensembl_ids() && is_ensembl_id((*names)[feature]))) {
      return found;
    }
  }
  return {};
}

void report_left_out(const Context& context, const std::vector<std::string>& names,
                     const std::string& kind, std::string_view reason) {
  if (names.empty()) {
    return;
  }
  context.count_dropped(kind, std::ssize(names));
  context.notice(fmt::format("{} features {}, and are no phenotypes: {}", names.size(), reason,
                             list_some(names, 5)));
}

void sort_by_position(std::vector<LocatedFeature>& located, std::span<const Gene> genes) {
  ChromosomeIndex chromosomes;
  for (const Gene& gene : genes) {
    chromosomes.add(gene.body.chromosome);
  }
  std::vector<std::tuple<Index, Index, std::size_t>> order;
  for (const LocatedFeature& item : located) {
    order.emplace_back(chromosomes.add(item.phenotype.chromosome), item.phenotype.start,
                       order.size());
  }
  std::ranges::sort(order);
  std::vector<LocatedFeature> sorted;
  for (const auto& [chromosome, start, position] : order) {
    sorted.push_back(std::move(located[position]));
  }
  located = std::move(sorted);
}

}  // namespace

std::vector<LocatedFeature> locate_features(const Context& context, const Features& features,
                                            std::span<const Gene> genes, WindowAnchor anchor) {
  const GeneIndex index(genes);
  std::vector<std::span<const Index>> matches;
  std::vector<Index> claims(genes.size());
  for (Index feature = 0; feature < std::ssize(features.names); ++feature) {
    matches.push_back(candidates(index, features, feature));
    if (matches.back().size() == 1) {
      ++claims[matches.back()[0]];
    }
  }

  std::vector<LocatedFeature> located;
  std::vector<std::string> unknown;
  std::vector<std::string> ambiguous;
  for (Index feature = 0; feature < std::ssize(matches); ++feature) {
    const std::string& name = features.names[feature];
    if (matches[feature].empty()) {
      unknown.push_back(name);
      continue;
    }
    const Gene& gene = genes[matches[feature][0]];
    if (matches[feature].size() > 1 || claims[matches[feature][0]] > 1) {
      ambiguous.push_back(name);
      continue;
    }
    const bool is_site = anchor == WindowAnchor::start_site;
    located.push_back({feature,
                       {.id = name,
                        .chromosome = gene.body.chromosome,
                        .start = is_site ? gene.tss() : gene.body.start + 1,
                        .end = is_site ? gene.tss() : gene.body.end,
                        .symbol = features.symbols.empty() ? "" : features.symbols[feature]}});
  }
  if (located.empty()) {
    std::vector<std::string> ids;
    for (const Gene& gene : genes) {
      ids.push_back(gene.id);
    }
    fail_input(
        "no feature of the counts matches one gene of --genes. The counts have {}; the annotation "
        "has {}",
        list_some(features.names, 3), list_some(ids, 3));
  }
  report_left_out(context, unknown, "genes_not_in_annotation", "are not in the annotation");
  report_left_out(context, ambiguous, "genes_ambiguous",
                  "match several genes, or the same gene as another");
  sort_by_position(located, genes);
  return located;
}

}  // namespace cellwarp
