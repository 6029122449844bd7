#include "counts_argument.hpp"
#include "esnp_argument.hpp"
#include "label_tables.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

class EntropyCommand final : public Command {
 public:
  About about() const override {
    return {.name = "esnp-entropy",
            .summary = "Relate how broadly a gene is expressed to how many labels its eSNPs have",
            .example =
                "cellwarp esnp-entropy rna.h5ad --cell-type cell_type --walk labels --out entropy"};
  }

  void declare(Options& options) override {
    counts_.declare(options);
    options.add("--cell-type", cell_type_, "Each cell's type").named("COLUMN").required();
    esnps_.declare(options, /*needs_labels=*/true);
  }

  void run(Run& run) override {
    const LabelledRegions esnps = esnps_.read(run.context);
    const Dataset rna = counts_.open(run.context);
    const ExpressionData expression = {&rna.counts(), rna.features(),
                                       rna.cell_column(cell_type_).factor()};
    const ExpressionEntropy result = naming_source(
        counts_.path(), [&] { return expression_entropy(run.context, esnps, expression); });

    write_table(run, "entropy.tsv", {"gene", "n_labels", "entropy", "published_entropy"},
                result.genes, [](const GeneEntropy& gene, io::Row& row) {
                  row.text(gene.gene)
                      .integer(gene.labels)
                      .number(gene.entropy)
                      .number(gene.published_entropy);
                });
    write_table(
        run, "entropy_groups.tsv",
        {"n_labels", "genes", "median_entropy", "median_published_entropy"}, result.groups,
        [&](const EntropyGroup& group, io::Row& row) {
          row.text(std::to_string(group.labels) + (&group == &result.groups.back() ? "+" : ""));
          row.integer(group.genes)
              .number(group.median_entropy)
              .number(group.median_published_entropy);
        });
    run.found("genes", std::ssize(result.genes));
  }

 private:
  CountsArgument counts_;
  EsnpArgument esnps_;
  std::string cell_type_;
};

}  // namespace

std::unique_ptr<Command> esnp_entropy_command() {
  return std::make_unique<EntropyCommand>();
}

}  // namespace cellwarp::cli
