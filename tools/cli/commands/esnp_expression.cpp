#include <algorithm>

#include "counts_argument.hpp"
#include "esnp_argument.hpp"
#include "io/name_join.hpp"
#include "label_tables.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

constexpr double highly_expressed_count = 100;

class ExpressionCommand final : public Command {
 public:
  About about() const override {
    return {.name = "esnp-expression",
            .summary = "Compare expression between cells by which eSNP of a gene is open",
            .example =
                "cellwarp esnp-expression atac.h5ad --expression rna.h5ad --walk labels --out "
                "multiome"};
  }

  void declare(Options& options) override {
    counts_.declare(options);
    options.input("--expression", expression_,
                  "RNA counts of the same cells [the genes in COUNTS]");
    options.add("--gene-layer", gene_layer_, "Layer of --expression").named("NAME");
    esnps_.declare(options, /*needs_labels=*/false);
  }

  void run(Run& run) override {
    const Context& context = run.context;
    const LabelledRegions esnps = esnps_.read(context);
    const Dataset atac = counts_.open(context, Values::counts, Modality::peaks);
    const std::string& path = expression_.empty() ? counts_.path() : expression_;
    const Dataset rna(context, path, {.layer = gene_layer_});
    const std::vector<Index> rows = io::match_names(atac.cell_names(), rna.cell_names());
    if (std::ranges::max(rows) < 0) {
      fail_input("{} shares no cell with {}: {}", counts_.path(), path,
                 io::explain_mismatch(atac.cell_names(), rna.cell_names()));
    }
    context.count_dropped("cells_without_expression", std::ranges::count(rows, -1));
    const AccessibilityData peaks = {&atac.counts(), atac.peaks()};
    const std::string source =
        expression_.empty() ? path + ", without --expression" : counts_.path() + " and " + path;
    const EsnpExpression result = naming_source(source, [&] {
      return compare_expression(context, esnps.regions, peaks, {&rna.counts(), rna.features()},
                                rows);
    });

    const std::vector<std::string> names = names_of(esnps.regions);
    write_table(run, "expression_peaks.tsv",
                {"gene", "peak", "regions", "cells", "reference_cells", "log_ratio",
                 "normalized_log_ratio", "pval", "log10_pval", "fdr", "wilcoxon_pval"},
                result.peaks, [&](const PeakExpression& peak, io::Row& row) {
                  row.text(peak.group.gene)
                      .text(peak_name(peaks.peaks[peak.group.peak]))
                      .text(joined(names, peak.group.regions));
                  row.integer(peak.group.cells)
                      .integer(peak.group.reference_cells)
                      .number(peak.log_ratio)
                      .number(peak.normalized_log_ratio);
                  add_test(row, peak.log_pval, peak.fdr);
                  row.number(peak.wilcoxon_pval);
                });
    write_table(run, "expression_genes.tsv",
                {"gene", "tested_peaks", "total_count", "highly_expressed", "pval", "log10_pval",
                 "fdr", "wilcoxon_pval", "wilcoxon_fdr"},
                result.genes, [&](const GeneExpression& gene, io::Row& row) {
                  row.text(gene.gene)
                      .integer(gene.tested_peaks)
                      .number(gene.total_count)
                      .integer(gene.total_count > highly_expressed_count ? 1 : 0);
                  add_test(row, gene.log_pval, gene.fdr);
                  row.number(gene.wilcoxon_pval).number(gene.wilcoxon_fdr);
                });
    run.found("genes", std::ssize(result.genes));
    run.found("genes_at_fdr_0.05",
              Index{std::ranges::count_if(
                  result.genes, [](const GeneExpression& gene) { return gene.fdr < 0.05; })});
  }

 private:
  CountsArgument counts_;
  EsnpArgument esnps_;
  std::string expression_;
  std::string gene_layer_;
};

}  // namespace

std::unique_ptr<Command> esnp_expression_command() {
  return std::make_unique<ExpressionCommand>();
}

}  // namespace cellwarp::cli
