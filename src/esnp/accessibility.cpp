// Expression and cell types in the cells where one eSNP of a gene is open.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "cellwarp/esnp.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/stage.hpp"
#include "esnp/depth_adjusted_test.hpp"
#include "esnp/gene_rows.hpp"
#include "esnp/peak_groups.hpp"
#include "stats/false_discovery.hpp"
#include "stats/rank_sum.hpp"

namespace cellwarp {
namespace {

using esnp::Cells;
using esnp::DepthAdjustedTest;

/// Sets the `fdr` of each item from its `log_pval`.
template <class Item>
void adjust(const std::vector<Item*>& items) {
  std::vector<double> pvals;
  for (const Item* item : items) {
    pvals.push_back(std::exp(item->log_pval));
  }
  const std::vector<double> fdr = stats::benjamini_hochberg(pvals);
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i]->fdr = fdr[i];
  }
}

template <class Item>
std::vector<Item*> addresses(std::vector<Item>& items) {
  std::vector<Item*> all;
  for (Item& item : items) {
    all.push_back(&item);
  }
  return all;
}

/// One gene's counts in one group of cells.
struct GroupCounts {
  std::vector<double> counts;
  double total = 0;
  double total_share = 0;

  GroupCounts(const Cells& cells, std::span<const double> by_cell, std::span<const double> depths) {
    for (const std::int32_t cell : cells) {
      counts.push_back(by_cell[cell]);
      total += by_cell[cell];
      total_share += by_cell[cell] > 0 ? by_cell[cell] / depths[cell] : 0;
    }
  }
  double size() const { return static_cast<double>(counts.size()); }
};

/// NaN unless two of the values are numbers.
double second_least(std::span<const PeakExpression> peaks, double PeakExpression::* field) {
  std::vector<double> values;
  for (const PeakExpression& peak : peaks) {
    if (!std::isnan(peak.*field)) {
      values.push_back(peak.*field);
    }
  }
  std::ranges::sort(values);
  return values.size() < 2 ? std::nan("") : values[1];
}

EsnpExpression test_gene(const esnp::CellGroups& groups, std::span<const double> counts,
                         std::span<const double> depths, const DepthAdjustedTest& test) {
  std::vector<double> scores(counts.size());
  std::ranges::transform(counts, scores.begin(),
                         [](double count) { return count > 0 ? std::log1p(count) : 0; });
  const GroupCounts reference(groups.reference, counts, depths);
  const esnp::StratifiedSums reference_sums = test.sum_scores(groups.reference, scores);
  EsnpExpression result;
  GeneExpression gene{.gene = groups.peaks.front().gene, .total_count = reference.total};
  for (std::size_t i = 0; i < groups.peaks.size(); ++i) {
    const GroupCounts open(groups.cells[i], counts, depths);
    const double size_ratio = reference.size() / open.size();
    result.peaks.push_back(
        {.group = groups.peaks[i],
         .log_ratio = std::log(open.total / reference.total * size_ratio),
         .normalized_log_ratio = std::log(open.total_share / reference.total_share * size_ratio),
         .wilcoxon_pval = std::exp(stats::rank_sum_log_pval(open.counts, reference.counts)),
         .log_pval = DepthAdjustedTest::log_pval(test.sum_scores(groups.cells[i], scores),
                                                 reference_sums, std::numbers::ln2)});
    gene.total_count += open.total;
    gene.tested_peaks += std::isnan(result.peaks.back().log_pval) ? 0 : 1;
  }
  gene.wilcoxon_pval = second_least(result.peaks, &PeakExpression::wilcoxon_pval);
  // Bonferroni's bound over all peaks but one, which may be a true effect under the null.
  gene.log_pval = second_least(result.peaks, &PeakExpression::log_pval);
  if (gene.tested_peaks >= 2) {
    gene.log_pval = std::min(0.0, gene.log_pval + std::log(gene.tested_peaks - 1));
  }
  result.genes.push_back(gene);
  return result;
}

std::vector<Index> count_types(const Cells& cells, const Factor& types) {
  std::vector<Index> counts(types.levels.size());
  for (const std::int32_t cell : cells) {
    ++counts[types.codes[cell]];
  }
  return counts;
}

void require_one_for_each_cell(std::size_t size, const AccessibilityData& atac,
                               std::string_view what) {
  if (static_cast<Index>(size) != atac.counts->shape().cells) {
    fail_input("there are {} {} for {} cells", size, what, atac.counts->shape().cells);
  }
}

}  // namespace

EsnpExpression compare_expression(const Context& context, std::span<const Region> regions,
                                  const AccessibilityData& atac, const ExpressionData& rna,
                                  std::span<const Index> rna_rows) {
  const Stage stage(context, "tests");
  require_one_for_each_cell(rna_rows.size(), atac, "rows of expression");
  std::vector<bool> is_paired;
  for (const Index row : rna_rows) {
    is_paired.push_back(row >= 0);
  }
  const esnp::PeakGroups groups(context, regions, atac, is_paired);
  std::vector<std::string> names;
  for (Index gene = 0; gene < groups.genes(); ++gene) {
    names.push_back(groups.gene(gene));
  }
  const esnp::GeneRows rows = esnp::read_gene_rows(context, rna, names, "genes_without_expression");
  const auto by_atac_cell = [&](const std::vector<double>& by_row) {
    std::vector<double> values(rna_rows.size());
    std::ranges::transform(rna_rows, values.begin(),
                           [&](Index row) { return row < 0 ? 0 : by_row[row]; });
    return values;
  };
  const std::vector<double> depths = by_atac_cell(rows.depths);
  const DepthAdjustedTest test(depths);

  std::vector<EsnpExpression> parts(rows.found.size());
  parallel_for(context, std::ssize(parts), [&](Index i, int) {
    std::vector<double> counts(rows.depths.size());
    for (Index entry = rows.counts.offsets[i]; entry < rows.counts.offsets[i + 1]; ++entry) {
      counts[rows.counts.indices[entry]] = rows.counts.values[entry];
    }
    parts[i] = test_gene(groups.of_gene(rows.found[i]), by_atac_cell(counts), depths, test);
  });

  EsnpExpression result;
  std::vector<double> published;
  for (const EsnpExpression& part : parts) {
    result.peaks.insert(result.peaks.end(), part.peaks.begin(), part.peaks.end());
    result.genes.push_back(part.genes.front());
    published.push_back(part.genes.front().wilcoxon_pval);
  }
  adjust(addresses(result.peaks));
  adjust(addresses(result.genes));
  published = stats::benjamini_hochberg(published);
  for (std::size_t gene = 0; gene < published.size(); ++gene) {
    result.genes[gene].wilcoxon_fdr = published[gene];
  }
  return result;
}

std::vector<PeakEnrichment> find_enriched_types(const Context& context,
                                                std::span<const Region> regions,
                                                const AccessibilityData& atac,
                                                const Factor& cell_types) {
  const Stage stage(context, "tests");
  require_one_for_each_cell(cell_types.codes.size(), atac, "cell types");
  const Index types = std::ssize(cell_types.levels);
  constexpr Index max_types = 1000;
  if (types > max_types) {
    fail_input("there are {} cell types, and the limit is {}; check that the column names types",
               types, max_types);
  }
  std::vector<bool> has_type;
  for (const std::int32_t code : cell_types.codes) {
    has_type.push_back(code != Factor::missing);
  }
  context.count_dropped("cells_without_type", std::ranges::count(has_type, false));
  const esnp::PeakGroups groups(context, regions, atac, has_type);
  const DepthAdjustedTest test(cell_sums(context, *atac.counts));

  std::vector<std::vector<PeakEnrichment>> parts(groups.genes());
  parallel_for(context, groups.genes(), [&](Index gene, int) {
    const esnp::CellGroups of_gene = groups.of_gene(gene);
    const std::vector<Index> reference = count_types(of_gene.reference, cell_types);
    const auto reference_sums = test.sum_types(of_gene.reference, cell_types);
    for (std::size_t i = 0; i < of_gene.peaks.size(); ++i) {
      const PeakGroup& group = of_gene.peaks[i];
      const std::vector<Index> open = count_types(of_gene.cells[i], cell_types);
      const auto open_sums = test.sum_types(of_gene.cells[i], cell_types);
      parts[gene].push_back({group});
      for (Index type = 0; type < types; ++type) {
        const double share = (open[type] + 1.0) / (group.cells + types);
        const double reference_share = (reference[type] + 1.0) / (group.reference_cells + types);
        parts[gene].back().types.push_back(
            {open[type], reference[type], share / reference_share,
             DepthAdjustedTest::log_pval(open_sums[type], reference_sums[type], 1)});
      }
    }
  });

  std::vector<PeakEnrichment> result;
  for (std::vector<PeakEnrichment>& part : parts) {
    std::ranges::move(part, std::back_inserter(result));
  }
  std::vector<TypeEnrichment*> tests;
  for (PeakEnrichment& peak : result) {
    std::ranges::copy(addresses(peak.types), std::back_inserter(tests));
  }
  adjust(tests);
  return result;
}

}  // namespace cellwarp
