#include <fmt/format.h>

#include "cellwarp/motifs.hpp"
#include "counts_argument.hpp"
#include "esnp_argument.hpp"
#include "label_tables.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

class MotifsCommand final : public Command {
 public:
  About about() const override {
    return {.name = "esnp-motifs",
            .summary = "Find the transcription factor motifs that eSNPs disrupt",
            .example =
                "cellwarp esnp-motifs --walk labels --fasta genome.fa --motifs jaspar.txt "
                "--expression rna.h5ad --cell-type cell_type --out motifs"};
  }

  void declare(Options& options) override {
    esnps_.declare(options, /*needs_labels=*/false);
    options.input("--fasta", fasta_, "The genome");
    options.input("--motifs", motifs_, "Motifs in JASPAR or MEME text");
    options.add("--pseudocount", options_.pseudocount, "Added to each position of a motif");
    options
        .add("--max-match-pval", options_.max_match_pval, "How well the better allele must match")
        .range(0, 1);
    options
        .add("--min-score-change", options_.min_score_change,
             "Bits by which the alleles must differ")
        .at_least(0);
    options.input("--disruptions", disruptions_,
                  "Table of variant and factor, in place of --fasta and --motifs");
    expression_.declare(options, "--expression");
    options.add("--cell-type", cell_type_, "The type of each cell of --expression").named("COLUMN");
  }

  void run(Run& run) override {
    const bool scans = !fasta_.empty() && !motifs_.empty() && disruptions_.empty();
    if (!scans && (disruptions_.empty() || !fasta_.empty() || !motifs_.empty())) {
      fail_input("give either --fasta and --motifs, or --disruptions");
    }
    if (expression_.is_given() == cell_type_.empty()) {
      fail_input("give --expression and --cell-type together");
    }
    if (!esnps_.has_labels() && (!scans || expression_.is_given())) {
      fail_input("factors are counted by the labels of their eSNPs; give --walk");
    }
    const LabelledRegions esnps = esnps_.read(run.context);
    const std::vector<DisruptedFactor> disrupted =
        scans ? scan(run, esnps) : read_disrupted_factors(run.context, disruptions_, esnps.regions);
    run.found("disruptions", std::ssize(disrupted));
    if (esnps_.has_labels()) {
      write_summary(run, esnps.nodes, summarize(run.context, esnps, disrupted));
    }
  }

 private:
  std::vector<DisruptedFactor> scan(Run& run, const LabelledRegions& esnps) const {
    const std::vector<Motif> motifs = read_motifs(motifs_);
    const std::vector<VariantSequence> variants =
        read_variant_sequences(run.context, fasta_, esnps.regions, max_motif_length - 1);
    const std::vector<MotifDisruption> found =
        find_disruptions(run.context, variants, motifs, options_);
    write_table(run, "disruptions.tsv",
                {"region", "gene", "label", "motif", "factor", "effect", "ref_score", "alt_score",
                 "ref_match_p", "alt_match_p"},
                found, [&](const MotifDisruption& site, io::Row& row) {
                  const Region& region = esnps.regions[site.region];
                  row.text(region.name)
                      .text(or_missing(region.gene))
                      .text(esnps.nodes.name_of(esnps.labels[site.region]));
                  row.text(motifs[site.motif].id)
                      .text(motifs[site.motif].factor)
                      .text(site.alternative_score < site.reference_score ? "loss" : "gain");
                  row.number(site.reference_score)
                      .number(site.alternative_score)
                      .number(site.reference_match_pval)
                      .number(site.alternative_match_pval);
                });
    run.found("variants", std::ssize(variants));
    run.found("motifs", std::ssize(motifs));
    run.found("background", fmt::format("{:.4g}", fmt::join(motifs.front().background, " ")));

    std::vector<DisruptedFactor> disrupted;
    for (const MotifDisruption& site : found) {
      disrupted.push_back({site.region, motifs[site.motif].factor});
    }
    return disrupted;
  }

  FactorSummary summarize(const Context& context, const LabelledRegions& esnps,
                          std::span<const DisruptedFactor> disrupted) {
    if (!expression_.is_given()) {
      context.notice("without --expression, every factor counts as expressed");
      return summarize_factors(context, esnps, disrupted, {});
    }
    const Dataset rna = expression_.open(context);
    const ExpressionData data = {&rna.counts(), rna.features(),
                                 rna.cell_column(cell_type_).factor()};
    return naming_source(expression_.path(),
                         [&] { return summarize_factors(context, esnps, disrupted, data); });
  }

  static void write_summary(Run& run, const LabelNodes& nodes, const FactorSummary& summary) {
    write_table(run, "factor_triples.tsv", {"gene", "label", "factor"}, summary.triples,
                [&](const FactorSummary::Triple& triple, io::Row& row) {
                  row.text(triple.gene).text(nodes.names[triple.label]).text(triple.factor);
                });
    write_table(run, "factor_counts.tsv", {"factor", "label", "genes"}, summary.counts,
                [&](const FactorSummary::Count& count, io::Row& row) {
                  row.text(count.factor).text(nodes.names[count.label]).integer(count.genes);
                });
    write_table(
        run, "factor_pairs.tsv", {"first", "second", "genes", "triple_pairs"}, summary.pairs,
        [](const FactorSummary::Pair& pair, io::Row& row) {
          row.text(pair.first).text(pair.second).integer(pair.genes).integer(pair.triple_pairs);
        });
    run.found("genes_with_factors_under_two_labels", summary.genes);
  }

  EsnpArgument esnps_;
  CountsArgument expression_;
  MotifOptions options_;
  std::string fasta_;
  std::string motifs_;
  std::string disruptions_;
  std::string cell_type_;
};

}  // namespace

std::unique_ptr<Command> esnp_motifs_command() {
  return std::make_unique<MotifsCommand>();
}

}  // namespace cellwarp::cli
