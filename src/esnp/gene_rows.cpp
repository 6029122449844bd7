#include "esnp/gene_rows.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "walk/feature_lookup.hpp"

namespace cellwarp::esnp {

GeneRows read_gene_rows(const Context& context, const ExpressionData& rna,
                        std::span<const std::string> genes, const std::string& kind) {
  const walking::FeatureLookup lookup(rna.genes);
  Features lowered = rna.genes;
  for (std::vector<std::string>* names : {&lowered.names, &lowered.symbols}) {
    std::ranges::transform(*names, names->begin(), to_lower);
  }
  const walking::FeatureLookup any_case(lowered);

  GeneRows rows;
  std::vector<Index> features;
  std::vector<std::string> missing;
  for (Index i = 0; i < std::ssize(genes); ++i) {
    const std::optional<Index> exact = lookup.find(genes[i]);
    if (const std::optional<Index> feature = exact ? exact : any_case.find(to_lower(genes[i]))) {
      rows.found.push_back(i);
      features.push_back(*feature);
    } else {
      missing.push_back(genes[i]);
    }
  }
  constexpr Index shown = 5;
  if (features.empty()) {
    fail_input(
        "the expression matrix has none of the genes {}; its genes are {}. Use the same kind of "
        "gene name in both",
        list_some(genes, shown), list_some(rna.genes.names, shown));
  }
  if (!missing.empty()) {
    context.count_dropped(kind, std::ssize(missing));
    context.notice(fmt::format("not in the expression matrix: {}", list_some(missing, shown)));
  }
  rows.counts = select_features(context, *rna.counts, features);
  rows.depths = cell_sums(context, *rna.counts);
  return rows;
}

}  // namespace cellwarp::esnp
