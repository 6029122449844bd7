#include "counts_argument.hpp"
#include "esnp_argument.hpp"
#include "label_tables.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

class EnrichmentCommand final : public Command {
 public:
  About about() const override {
    return {.name = "esnp-enrichment",
            .summary = "Find the cell types in which each eSNP of a gene alone is open",
            .example =
                "cellwarp esnp-enrichment atac.h5ad --obs labels/cells.tsv --cell-type label "
                "--walk labels --out types"};
  }

  void declare(Options& options) override {
    counts_.declare(options);
    options.add("--cell-type", cell_type_, "Each cell's type").named("COLUMN").required();
    esnps_.declare(options, /*needs_labels=*/false);
  }

  void run(Run& run) override {
    const LabelledRegions esnps = esnps_.read(run.context);
    const Dataset atac = counts_.open(run.context, Values::counts, Modality::peaks);
    const Factor types = atac.cell_column(cell_type_).factor();
    const AccessibilityData peaks = {&atac.counts(), atac.peaks()};
    const std::vector<PeakEnrichment> result = naming_source(counts_.path(), [&] {
      return find_enriched_types(run.context, esnps.regions, peaks, types);
    });

    const std::vector<std::string> names = names_of(esnps.regions);
    const Index levels = std::ssize(types.levels);
    write_table(run, "enrichment.tsv",
                {"gene", "peak", "regions", "cell_type", "cells", "reference_cells", "enrichment",
                 "pval", "log10_pval", "fdr"},
                std::ssize(result) * levels, [&](Index i, io::Row& row) {
                  const PeakGroup& group = result[i / levels].group;
                  const TypeEnrichment& type = result[i / levels].types[i % levels];
                  row.text(group.gene)
                      .text(peak_name(peaks.peaks[group.peak]))
                      .text(joined(names, group.regions))
                      .text(types.levels[i % levels]);
                  row.integer(type.cells).integer(type.reference_cells).number(type.enrichment);
                  add_test(row, type.log_pval, type.fdr);
                });
    run.found("peaks", std::ssize(result));
    run.found("cell_types", levels);
  }

 private:
  CountsArgument counts_;
  EsnpArgument esnps_;
  std::string cell_type_;
};

}  // namespace

std::unique_ptr<Command> esnp_enrichment_command() {
  return std::make_unique<EnrichmentCommand>();
}

}  // namespace cellwarp::cli
