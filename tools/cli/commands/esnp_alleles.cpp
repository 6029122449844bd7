#include <algorithm>

#include "esnp_argument.hpp"
#include "label_tables.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

class AllelesCommand final : public Command {
 public:
  About about() const override {
    return {.name = "esnp-alleles",
            .summary = "Rank each gene's eSNPs by their allele effects in a reporter assay",
            .example = "cellwarp esnp-alleles --walk labels --ratios mpra.tsv --out alleles"};
  }

  void declare(Options& options) override {
    esnps_.declare(options, /*needs_labels=*/false);
    options
        .input("--ratios", ratios_,
               "Table of variant, ref and alt RNA/DNA ratios, and optionally control")
        .required();
    options
        .add("--min-effect", threshold_, "A variant is functional above this size of ln(alt / ref)")
        .at_least(0);
  }

  void run(Run& run) override {
    const LabelledRegions esnps = esnps_.read(run.context);
    const ReporterRatios ratios = read_reporter_ratios(run.context, ratios_);
    const AlleleEffects result = naming_source(
        ratios_, [&] { return rank_allele_effects(run.context, esnps, ratios, threshold_); });

    write_table(run, "allele_variants.tsv",
                {"region", "gene", "label", "effect", "functional", "rank", "relative_activity",
                 "activity_pval", "activity_fdr"},
                result.variants, [&](const AlleleEffect& variant, io::Row& row) {
                  const Region& region = esnps.regions[variant.region];
                  row.text(region.name)
                      .text(or_missing(region.gene))
                      .text(esnps.nodes.name_of(esnps.labels[variant.region]));
                  row.number(variant.effect).integer(variant.functional ? 1 : 0);
                  if (variant.rank > 0) {
                    row.integer(variant.rank);
                  } else {
                    row.missing();
                  }
                  row.number(variant.relative_activity)
                      .number(variant.activity_pval)
                      .number(variant.activity_fdr);
                });
    write_genes(run, esnps, result);
    write_table(run, "allele_controls.tsv",
                {"first", "second", "first_median", "second_median", "pval", "log10_pval"},
                result.controls, [](const ControlComparison& pair, io::Row& row) {
                  row.text(pair.first)
                      .text(pair.second)
                      .number(pair.first_median)
                      .number(pair.second_median);
                  row.number(std::exp(pair.log_pval)).number(pair.log_pval / std::numbers::ln10);
                });
  }

 private:
  static void write_genes(Run& run, const LabelledRegions& esnps, const AlleleEffects& result) {
    const auto has_functional = [&](const GeneAlleles& gene) {
      return result.variants[gene.first].functional;
    };
    write_table(
        run, "allele_genes.tsv",
        {"gene", "functional", "divergent_second", "first", "first_label", "first_effect", "second",
         "second_label", "second_effect"},
        result.genes, [&](const GeneAlleles& gene, io::Row& row) {
          row.text(gene.gene)
              .integer(has_functional(gene) ? 1 : 0)
              .integer(gene.has_divergent_second ? 1 : 0);
          for (const std::optional<Index> position : {std::optional(gene.first), gene.second}) {
            if (position) {
              const AlleleEffect& variant = result.variants[*position];
              row.text(esnps.regions[variant.region].name)
                  .text(esnps.nodes.name_of(esnps.labels[variant.region]))
                  .number(variant.effect);
            } else {
              row.missing().missing().missing();
            }
          }
        });
    run.found("genes", std::ssize(result.genes));
    run.found("genes_with_a_functional_esnp",
              Index{std::ranges::count_if(result.genes, has_functional)});
    run.found("genes_with_a_divergent_second",
              Index{std::ranges::count_if(result.genes, &GeneAlleles::has_divergent_second)});
  }

  EsnpArgument esnps_;
  std::string ratios_;
  double threshold_ = 0.2;
};

}  // namespace

std::unique_ptr<Command> esnp_alleles_command() {
  return std::make_unique<AllelesCommand>();
}

}  // namespace cellwarp::cli
