#include "cellwarp/eqtl.hpp"

#include <algorithm>

#include "command.hpp"
#include "core/fail.hpp"
#include "eqtl_inputs.hpp"
#include "io/eqtl_tables.hpp"

namespace cellwarp::cli {
namespace {

enum class Mode { cis, nominal, independent, interaction, trans, susie };

/// Records a headline figure of one study.
void found(Run& run, const EqtlStudy& study, const std::string& what, Index value) {
  run.found(study.name.empty() ? what : study.name + " " + what, value);
}

class EqtlCommand final : public Command {
 public:
  About about() const override {
    return {.name = "eqtl",
            .summary = "Map the variants that change expression, in each cell type",
            .example =
                "cellwarp eqtl --genotypes genotypes.vcf.gz --phenotypes phenotypes.bed.gz "
                "--covariates covariates.tsv --out eqtl"};
  }

  void declare(Options& options) override {
    inputs_.declare(options);
    options.choice("--mode", mode_,
                   {{"cis", Mode::cis},
                    {"nominal", Mode::nominal},
                    {"independent", Mode::independent},
                    {"interaction", Mode::interaction},
                    {"trans", Mode::trans},
                    {"susie", Mode::susie}},
                   "What to map");
    options.choice("--model", options_.model,
                   {{"linear", EqtlModel::linear}, {"nb", EqtlModel::negative_binomial}},
                   "Least squares, or a negative-binomial score test on raw counts");
    options.add("--window", options_.window, "Bases either side of a gene that are in cis")
        .at_least(0);
    options.add("--maf", options_.min_maf, "Least minor allele frequency").range(0, 0.5);
    options.add("--permutations", options_.permutations, "Permutations for a gene's p-value")
        .at_least(0);
    options.flag("--acat", acat_, "Combine a gene's p-values by ACAT, without permutations");
    options.flag("--tensorqtl-stream", options_.tensorqtl_stream,
                 "Use tensorQTL's permutations for --seed");
    options.add("--fdr", options_.fdr, "Largest q-value of an eGene").range(0, 1);
    options
        .add("--qvalue-lambda", options_.qvalue_lambda,
             "Storey's lambda; 0 gives Benjamini-Hochberg. By default a smoother chooses")
        .range(0, 1);
    options
        .add("--max-signals", options_.max_signals,
             "Most independent signals or SuSiE effects in a gene")
        .range(1, 100);
    options
        .add("--signal-permutations", options_.signal_permutations,
             "Permutations for each conditional test of --mode independent; by default "
             "--permutations")
        .at_least(10);
    options
        .add("--interaction-maf", options_.min_interaction_maf,
             "Least minor allele frequency in each half of the donors, split by the variable")
        .range(0, 0.5);
    options.add("--pval-threshold", options_.trans_pval, "Trans pairs below this p-value are kept")
        .range(0, 1);
    options.add("--trans-distance", options_.trans_distance, "Pairs this close are not trans")
        .at_least(0);
    options.flag("--intervals", intervals_,
                 "Add confidence intervals and the slope scale to each cis pair");
    options.flag("--no-compress", plain_pairs_, "Write pairs.tsv, not pairs.tsv.gz");
  }

  void run(Run& run) override {
    if ((mode_ == Mode::interaction) != inputs_.has_interaction()) {
      fail_input("--mode interaction and --interaction TABLE go together. Give both or neither");
    }
    options_.seed = run.seed;
    options_.permutations = acat_ ? 0 : options_.permutations;
    const EqtlData data = inputs_.read(run.context, options_.model);
    GenotypeSource& genotypes = *data.genotypes;
    run.found("slope scale", data.slope_scale);
    switch (mode_) {
      case Mode::nominal:
        return run_nominal(run, data);
      case Mode::interaction:
        return run_interaction(run, data);
      case Mode::trans:
        return run_trans(run, data);
      case Mode::cis:
        return write_cis(run, data, map_cis(run.context, genotypes, data.studies, options_));
      case Mode::independent:
        return write_cis(run, data,
                         map_independent(run.context, genotypes, data.studies, options_));
      case Mode::susie:
        return write_cis(run, data, fine_map(run.context, genotypes, data.studies, options_));
    }
  }

 private:
  std::vector<std::string> pair_paths(Run& run, const EqtlData& data) const {
    std::vector<std::string> paths;
    for (const std::string& folder : data.folders) {
      paths.push_back(run.output(folder + (plain_pairs_ ? "pairs.tsv" : "pairs.tsv.gz")));
    }
    return paths;
  }

  io::PairTables pair_tables(Run& run, const EqtlData& data) const {
    return {run.context, data.studies, pair_paths(run, data), intervals_ ? data.slope_scale : ""};
  }

  void run_nominal(Run& run, const EqtlData& data) const {
    io::PairTables tables = pair_tables(run, data);
    map_nominal(run.context, *data.genotypes, data.studies, options_, tables);
    run.found("pairs", tables.close());
  }

  void run_trans(Run& run, const EqtlData& data) const {
    io::TransTables tables(run.context, data.studies, pair_paths(run, data), data.slope_scale);
    map_trans(run.context, *data.genotypes, data.studies, options_, tables);
    run.found("pairs", tables.close());
  }

  void run_interaction(Run& run, const EqtlData& data) const {
    io::PairTables tables = pair_tables(run, data);
    const auto results =
        map_interaction(run.context, *data.genotypes, data.studies, options_, tables);
    run.found("pairs", tables.close());
    const auto is_significant = [&](const InteractionResult& gene) {
      return gene.fdr <= options_.fdr;
    };
    for (std::size_t i = 0; i < results.size(); ++i) {
      io::write_interactions({run.context, data.studies[i], options_, data.slope_scale},
                             run.output(data.folders[i] + "genes.tsv"), results[i]);
      found(run, data.studies[i], "genes with an interaction",
            std::ranges::count_if(results[i], is_significant));
    }
  }

  void write_cis(Run& run, const EqtlData& data, const CisResult& result) const {
    for (std::size_t i = 0; i < data.studies.size(); ++i) {
      const EqtlStudy& study = data.studies[i];
      const StudyResult& rows = result.studies[i];
      const io::GeneTableStyle style = {run.context, study, options_, data.slope_scale};
      io::write_genes(style, run.output(data.folders[i] + "genes.tsv"), rows.genes);
      found(run, study, "donors", rows.donors);
      found(run, study, "genes tested", std::ranges::count_if(rows.genes, &CisGene::is_tested));
      found(run, study, "eGenes", std::ranges::count_if(rows.genes, &CisGene::is_egene));
      if (mode_ == Mode::independent) {
        io::write_signals(style, run.output(data.folders[i] + "signals.tsv"), rows.signals);
        found(run, study, "signals", std::ssize(rows.signals));
      } else if (mode_ == Mode::susie) {
        io::write_credible_sets(style, run.output(data.folders[i] + "signals.tsv"),
                                rows.credible_variants);
        found(run, study, "credible-set variants", std::ssize(rows.credible_variants));
      }
    }
    if (data.studies.size() > 1) {
      io::write_effect_differences(run.context, run.output("differences.tsv"), data.studies,
                                   result);
    }
  }

  EqtlInputs inputs_;
  EqtlOptions options_;
  Mode mode_ = Mode::cis;
  bool acat_ = false;
  bool intervals_ = false;
  bool plain_pairs_ = false;
};

}  // namespace

std::unique_ptr<Command> eqtl_command() {
  return std::make_unique<EqtlCommand>();
}

}  // namespace cellwarp::cli
