#include "cellwarp/de.hpp"

#include <algorithm>
#include <numbers>
#include <set>

#include "command.hpp"
#include "core/fail.hpp"
#include "core/hold_counts.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "counts_argument.hpp"
#include "de_files.hpp"
#include "io/gene_sets.hpp"
#include "io/name_join.hpp"
#include "io/table_reader.hpp"

namespace cellwarp::cli {
namespace {

/// The first column of a list or table. A header is read as one more name, which matches nothing.
std::vector<std::string> read_names(const std::string& path) {
  io::TableReader table(path, {.header = false, .split_on_spaces = false});
  std::vector<std::string> names;
  while (table.next()) {
    names.emplace_back(table.text(0));
  }
  return names;
}

class DeCommand final : public Command {
 public:
  About about() const override {
    return {"de", "Test each gene for a predictor, with a mixed model over cells and samples",
            "cellwarp de cells.h5ad --formula '~ condition + cngeneson + (1|donor)' "
            "--test condition --out de"};
  }

  void declare(Options& options) override {
    counts_.declare(options);
    options.add("--formula", de_.formula, "Such as '~ marker + sex + (1|individual/sample)'")
        .named("FORMULA")
        .required();
    options
        .add("--test", de_.test, "A term, a coefficient, or a contrast such as 'groupB - groupC'")
        .named("TERM|CONTRAST")
        .required();
    options
        .add("--reference", references_, "A factor's reference level [the first in sorted order]")
        .named("COLUMN=LEVEL");
    declare_model(options);
    declare_design(options);
  }

  void run(Run& run) override {
    const Context& context = run.context;
    // A slip in the formula should not wait for the counts to be read.
    const Formula formula(de_.formula);
    de_.seed = run.seed;
    read_references();
    read_samples();
    const Dataset dataset = counts_.open(context, de_.normalized ? Values::any : Values::counts);
    const Features& features = dataset.features();
    const Features genes = choose_genes(context, features);

    const ColumnTable cells{std::ssize(dataset.cell_names()), dataset.cell_column_names(),
                            [&](const std::string& name) { return dataset.cell_column(name); }};
    const std::vector<DeFit> fits = differential_expression(
        context, *read_counts(context, dataset),
        features.symbols.empty() ? features.names : features.symbols, cells, de_);
    write_de_files(run, fits, genes, de_);
    summarize(run, fits);
  }

 private:
  void declare_model(Options& options) {
    options.choice("--model", de_.model,
                   {{"hurdle", DeModel::hurdle}, {"nb", DeModel::negative_binomial}},
                   "MAST's two-part model, or a negative binomial");
    options.add("--nagq", de_.nagq, "As lme4's nAGQ").range(0, 1);
    options.choice("--nb-effect", de_.nb_effect,
                   {{"auto", NbEffect::automatic},
                    {"gamma", NbEffect::gamma},
                    {"lognormal", NbEffect::lognormal}},
                   "Random effects of nb; auto is gamma for a single intercept");
    options.flag("--prior", de_.prior, "A weak prior that keeps separated coefficients finite");
    options.flag("--normalized", de_.normalized, "The layer is already on a log scale");
    options.choice("--log-base", de_.log_base, {{"2", 2.0}, {"e", std::numbers::e}, {"10", 10.0}},
                   "The base of a --normalized layer; scanpy and Seurat use e");
    options
        .add("--library-size", de_.library_size, "Each cell's total count [the sum over all genes]")
        .named("COLUMN");
    options.input("--gene-list", gene_list_, "Fit only these genes, one on each line");
    options
        .add("--min-detected", de_.min_detected, "Skip genes seen in a smaller share of the cells")
        .range(0, 1);
  }

  void declare_design(Options& options) {
    options.add("--by", de_.by, "Fit each level, such as a cell type, on its own").named("COLUMN");
    options.add("--sample", de_.sample, "Names the samples, for the design check [inferred]")
        .named("COLUMN");
    options.add("--individual", de_.individual, "Names the individuals [inferred]").named("COLUMN");
    options.flag("--force-formula", de_.force_formula,
                 "Fit a formula that the design check rejects; pval is then NA");
    options.flag("--split", de_.split,
                 "Also compare the slopes within and between individuals, and flag reversals");
    options.input("--samples", sample_lists_,
                  "Keep only the samples in each such list, or in another run's samples.tsv");
    options
        .add("--cells-per-sample", de_.cells_per_sample,
             "Draw this many cells from each sample, leaving out smaller ones; 0 takes all")
        .at_least(0);
  }

  void read_references() {
    for (const std::string& setting : references_) {
      const std::size_t equals = setting.find('=');
      if (equals == std::string::npos) {
        fail_input("--reference is {}; write COLUMN=LEVEL, as in condition=control",
                   in_quotes(setting));
      }
      de_.references[setting.substr(0, equals)] = setting.substr(equals + 1);
    }
  }

  void read_samples() {
    for (const std::string& path : sample_lists_) {
      std::vector<std::string> listed = read_names(path);
      if (de_.samples) {
        const std::set<std::string> earlier(de_.samples->begin(), de_.samples->end());
        std::erase_if(listed, [&](const std::string& name) { return !earlier.contains(name); });
      }
      de_.samples = std::move(listed);
    }
  }

  /// Returns their names and symbols, in the order of the matrix.
  Features choose_genes(const Context& context, const Features& features) {
    if (gene_list_.empty()) {
      return features;
    }
    const std::vector<std::string> listed = read_names(gene_list_);
    const std::vector<Index> matches = io::match_genes(features, listed);
    std::set<Index> found;
    std::vector<std::string> unknown;
    for (std::size_t i = 0; i < listed.size(); ++i) {
      if (matches[i] >= 0) {
        found.insert(matches[i]);
      } else if (i > 0 || !to_lower(listed[i]).starts_with("gene")) {
        unknown.push_back(listed[i]);
      }
    }
    if (found.empty()) {
      fail_input("{}: none of its {} genes is in the counts. {}", gene_list_, listed.size(),
                 io::explain_mismatch(listed, features.names));
    }
    if (!unknown.empty()) {
      context.count_dropped("listed_genes_not_found", std::ssize(unknown));
      context.notice(fmt::format("{}: not in the counts: {}", gene_list_, list_some(unknown, 5)));
    }
    de_.genes.emplace(found.begin(), found.end());
    return features.select(*de_.genes);
  }

  static std::unique_ptr<CountSource> read_counts(const Context& context, const Dataset& dataset) {
    const Stage stage(context, "read");
    return hold_counts(context, dataset.counts(), dataset.counts().shape().axis);
  }

  void summarize(Run& run, const std::vector<DeFit>& fits) const {
    Index tested = 0;
    Index significant = 0;
    Index reversals = 0;
    for (const DeFit& fit : fits) {
      for (const DeGene& gene : fit.genes) {
        significant += gene.fdr <= 0.05 ? 1 : 0;
        if (has_p_value(gene.status)) {
          ++tested;
        } else {
          run.context.count_dropped(fmt::format("pval_{}", to_string(gene.status)), 1);
        }
      }
      reversals += std::ranges::count_if(fit.split, &SplitResult::reversal);
    }
    if (!de_.by.empty()) {
      run.found("groups", std::ssize(fits));
    }
    run.found("tests", tested);
    run.found("significant", significant);
    if (de_.split) {
      run.found("reversals", reversals);
    }
  }

  CountsArgument counts_;
  DeOptions de_;
  std::vector<std::string> references_;
  std::vector<std::string> sample_lists_;
  std::string gene_list_;
};

}  // namespace

std::unique_ptr<Command> de_command() {
  return std::make_unique<DeCommand>();
}

}  // namespace cellwarp::cli
