#include <algorithm>

#include "esnp_argument.hpp"
#include "label_tables.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

class OverlapCommand final : public Command {
 public:
  About about() const override {
    return {.name = "esnp-overlap",
            .summary = "Cross eSNP labels with cell type-specific peaks or enhancers",
            .example = "cellwarp esnp-overlap --walk labels --sets enhancers.bed --out overlap"};
  }

  void declare(Options& options) override {
    esnps_.declare(options, /*needs_labels=*/true);
    options.input("--sets", sets_, "BED file with the cell type in column 4").required();
  }

  void run(Run& run) override {
    const LabelledRegions esnps = esnps_.read(run.context);
    const std::vector<IntervalSet> sets = read_interval_sets(sets_);
    const SetOverlap result = naming_source(sets_, [&] { return overlap_with_sets(esnps, sets); });

    const std::vector<std::string> names = names_of(sets);
    write_table(run, "overlap_regions.tsv",
                {"region", "gene", "label", "n_sets", "sets", "set_label"},
                std::ssize(esnps.regions), [&](Index i, io::Row& row) {
                  const std::vector<Index>& hits = result.sets_of_region[i];
                  row.text(esnps.regions[i].name)
                      .text(or_missing(esnps.regions[i].gene))
                      .text(esnps.nodes.name_of(esnps.labels[i]));
                  row.integer(std::ssize(hits))
                      .text(joined(names, hits))
                      .text(hits.size() == 1 ? names[hits[0]] : "NA");
                });
    write_table(run, "overlap_genes.tsv", {"gene", "n_set_labels", "set_labels", "divergent"},
                result.genes, [&](const GeneOverlap& gene, io::Row& row) {
                  row.text(gene.gene).integer(std::ssize(gene.sets)).text(joined(names, gene.sets));
                  row.integer(esnps.divergent_genes.contains(gene.gene) ? 1 : 0);
                });
    std::vector<std::string> labels = esnps.nodes.names;
    std::vector<std::string> columns = names;
    labels.emplace_back(esnps.nodes.name_of(broad_label));
    columns.emplace_back("no_set");
    io::write_matrix(run.context, run.output("overlap_counts.tsv"), "label", labels, columns,
                     result.counts.view());

    run.found("share_of_labelled_regions_in_sets", result.labelled_share_in_sets);
    run.found("genes_with_two_set_labels",
              Index{std::ranges::count_if(
                  result.genes, [](const GeneOverlap& gene) { return gene.sets.size() >= 2; })});
  }

 private:
  EsnpArgument esnps_;
  std::string sets_;
};

}  // namespace

std::unique_ptr<Command> esnp_overlap_command() {
  return std::make_unique<OverlapCommand>();
}

}  // namespace cellwarp::cli
