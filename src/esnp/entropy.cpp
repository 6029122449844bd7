#include <algorithm>
#include <cmath>
#include <numeric>

#include "cellwarp/esnp.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "esnp/gene_rows.hpp"
#include "stats/quantile.hpp"
#include "walk/gene_groups.hpp"

namespace cellwarp {
namespace {

constexpr double million = 1e6;
constexpr Index last_group = 5;

double surprisal_term(double share) {
  return share > 0 ? -share * std::log(share) : 0;
}

void find_entropies(std::span<const double> means, GeneEntropy& gene) {
  const double total = std::reduce(means.begin(), means.end());
  gene.entropy = total > 0 ? 0 : std::nan("");
  for (const double mean : means) {
    gene.entropy += surprisal_term(mean / total);
    gene.published_entropy += surprisal_term((mean + 1) / million);
  }
}

std::vector<EntropyGroup> summarize(std::span<const GeneEntropy> genes) {
  std::vector<EntropyGroup> groups;
  for (Index labels = 0; labels <= last_group; ++labels) {
    std::vector<double> entropies;
    std::vector<double> published;
    for (const GeneEntropy& gene : genes) {
      if (std::min(gene.labels, last_group) == labels) {
        entropies.push_back(gene.entropy);
        published.push_back(gene.published_entropy);
      }
    }
    std::erase_if(entropies, [](double entropy) { return std::isnan(entropy); });
    groups.push_back(
        {labels, std::ssize(published), stats::median(entropies), stats::median(published)});
  }
  return groups;
}

}  // namespace

ExpressionEntropy expression_entropy(const Context& context, const LabelledRegions& esnps,
                                     const ExpressionData& rna) {
  const Stage stage(context, "entropy");
  const Factor& types = rna.cell_types;
  if (std::ssize(types.codes) != rna.counts->shape().cells || types.levels.size() < 2) {
    fail_input("entropy needs a type for each cell, and two or more types; there are {} types",
               types.levels.size());
  }
  const std::vector<walking::GeneGroup> groups = walking::group_by_gene(esnps.regions);
  std::vector<std::string> names;
  for (const walking::GeneGroup& group : groups) {
    names.push_back(group.gene);
  }
  const esnp::GeneRows rows = esnp::read_gene_rows(context, rna, names, "genes_without_expression");
  std::vector<double> cells_of_type(types.levels.size());
  for (std::size_t cell = 0; cell < types.codes.size(); ++cell) {
    if (types.codes[cell] != Factor::missing && rows.depths[cell] > 0) {
      cells_of_type[types.codes[cell]] += 1;
    }
  }
  context.count_dropped("cells_without_type", std::ranges::count(types.codes, Factor::missing));

  ExpressionEntropy result{.genes = std::vector<GeneEntropy>(rows.found.size())};
  parallel_for(context, std::ssize(rows.found), [&](Index i, int) {
    std::vector<double> means(types.levels.size());
    for (Index entry = rows.counts.offsets[i]; entry < rows.counts.offsets[i + 1]; ++entry) {
      const std::int32_t cell = rows.counts.indices[entry];
      if (const std::int32_t type = types.codes[cell]; type != Factor::missing) {
        means[type] +=
            million * rows.counts.values[entry] / rows.depths[cell] / cells_of_type[type];
      }
    }
    const walking::GeneGroup& group = groups[rows.found[i]];
    result.genes[i].gene = group.gene;
    result.genes[i].labels = std::ssize(walking::distinct_labels(
        group.regions, [&](Index region) { return esnps.labels[region]; }));
    find_entropies(means, result.genes[i]);
  });
  result.groups = summarize(result.genes);
  return result;
}

}  // namespace cellwarp
