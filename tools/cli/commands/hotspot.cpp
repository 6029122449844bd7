#include "cellwarp/hotspot.hpp"

#include <future>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "cellwarp/gene_modules.hpp"
#include "command.hpp"
#include "core/hold_counts.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "counts_argument.hpp"
#include "hotspot/resident_genes.hpp"
#include "io/gene_sets.hpp"
#include "io/hotspot_tables.hpp"
#include "io/table_writer.hpp"
#include "naming_source.hpp"
#include "similarity_options.hpp"

namespace cellwarp::cli {
namespace {

/// The values of an option that may be repeated, or list several with commas.
std::vector<std::string> split_lists(std::span<const std::string> lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) {
    for (const auto item : std::views::split(list, ',')) {
      items.emplace_back(item.begin(), item.end());
    }
  }
  return items;
}

std::vector<std::string> names_of(const Dataset& dataset, std::span<const Index> genes) {
  std::vector<std::string> names;
  for (const Index gene : genes) {
    names.push_back(dataset.features().names[gene]);
  }
  return names;
}

/// What every step after the graph works on.
struct Study {
  const Dataset& dataset;
  const CountSource& counts;
  const CellGraph& graph;
  CellModel model;
};

class HotspotCommand final : public Command {
 public:
  About about() const override {
    return {"hotspot", "Find genes that vary smoothly over the cells, and their modules",
            "cellwarp hotspot cells.h5ad --latent X_pca --out hotspot"};
  }

  void declare(Options& options) override {
    counts_.declare(options);
    similarity_.declare(options);
    declare_test(options);
    declare_modules(options);
    options.add("--correlate", queries_, "Also correlate these genes with all genes")
        .named("GENE,...");
    options.input("--gene-sets", gene_sets_,
                  "Also score these sets: a GMT file, or a table with columns set and gene");
  }

  void run(Run& run) override {
    const Context& context = run.context;
    similarity_.check();
    const Dataset dataset = counts_.open(context, allowed_values());
    const AutocorrelationOptions test_options{project_depth_, read_covariates(dataset)};
    const std::vector<Index> queries = io::find_genes(dataset.features(), split_lists(queries_));
    const io::GeneSets sets = gene_sets_.empty()
                                  ? io::GeneSets()
                                  : io::read_gene_sets(context, gene_sets_, dataset.features());

    auto counts = read_counts(context, dataset);
    const std::vector<double> depth = read_depth(context, dataset, *counts);
    // The reader has already refused fractions, unless the user allowed them.
    const CellModel model{model_, depth, true, dataset.cell_names()};
    const std::string depth_source = depth_.empty() ? "the sums of the cells" : in_quotes(depth_);
    naming_source(counts_.path() + ", depth from " + depth_source, [&] { check_depth(model); });
    const CellGraph graph = prepare_graph_and_genes(run, dataset, counts);

    const Study study{dataset, *counts, graph, model};
    find_modules_among(run, study, test_genes(run, study, test_options));
    correlate_with_all(run, study, queries);
    if (!gene_sets_.empty()) {
      write_scores(run, study, "gene_set_scores.tsv.gz", sets);
    }
    similarity_.report_circularity(run);
  }

 private:
  Values allowed_values() const {
    const bool needs_counts = model_ == NullModel::danb || model_ == NullModel::bernoulli;
    return needs_counts ? Values::counts : Values::any;
  }

  void declare_test(Options& options) {
    options.choice("--model", model_,
                   {{"danb", NullModel::danb},
                    {"bernoulli", NullModel::bernoulli},
                    {"normal", NullModel::normal},
                    {"none", NullModel::none}},
                   "Null model of each gene");
    options.add("--depth", depth_, "Each cell's total count [the sum over the genes given]")
        .named("COLUMN");
    options.flag("--keep-depth", project_depth_, "Do not project depth out of pval", false);
    options.add("--batch", batches_, "Groups of cells, such as samples, to test within")
        .named("COLUMN,...");
    options
        .add("--covariates", covariates_,
             "Columns to project out of pval: numbers as slopes, text as --batch")
        .named("COLUMN,...");
  }

  void declare_modules(Options& options) {
    options.add("--fdr", gene_fdr_, "Pairs are computed for the genes with an fdr below this")
        .range(0, 1);
    options.add("--max-genes", max_genes_, "The most genes that --fdr may choose").at_least(0);
    options.add("--top-genes", top_genes_, "Instead take this many genes with the largest Z")
        .at_least(0);
    options.flag("--pair-c", write_pair_c_, "Also write local_correlation_c.tsv.gz");
    options.add("--min-module-genes", modules_.min_genes, "The size at which a module is born")
        .at_least(1);
    options.flag("--no-core-only", modules_.core_only, "Also assign genes that lie between modules",
                 false);
    options.add("--module-fdr", modules_.fdr_threshold, "Cut on the pairs' Z within a module")
        .range(1e-300, 1);
  }

  std::vector<Column> read_covariates(const Dataset& dataset) const {
    std::vector<Column> columns;
    for (const std::string& name : split_lists(batches_)) {
      columns.emplace_back(name, dataset.cell_column(name).factor());
    }
    for (const std::string& name : split_lists(covariates_)) {
      columns.push_back(dataset.cell_column(name));
    }
    return columns;
  }

  static std::unique_ptr<CountSource> read_counts(const Context& context, const Dataset& dataset) {
    const Stage stage(context, "read");
    return hold_counts(context, dataset.counts(), dataset.counts().shape().axis);
  }

  std::vector<double> read_depth(const Context& context, const Dataset& dataset,
                                 const CountSource& counts) const {
    if (!depth_.empty()) {
      return dataset.cell_column(depth_).numbers();
    }
    // Sums of standardised values say nothing about depth.
    const Stage stage(context, "autocorrelation");
    return model_ == NullModel::none ? std::vector<double>() : cell_sums(context, counts);
  }

  /// Returns the graph, and replaces `counts` by what `hold_genes` makes of them.
  CellGraph prepare_graph_and_genes(Run& run, const Dataset& dataset,
                                    std::unique_ptr<CountSource>& counts) {
    const Context& context = run.context;
    SparseMatrix weights = similarity_.weights(run, dataset, *counts, allowed_values());
    const Stage stage(context, "autocorrelation");
    const std::string source = similarity_.source_name(dataset);
    const auto build = [&] {
      const SparseMatrix directed = std::move(weights);
      return naming_source(source,
                           [&] { return CellGraph(context, directed, dataset.cell_names()); });
    };
    // Much of the graph is work for one thread, so it is built while a GPU takes in the counts.
    const bool overlap =
        context.threads() > 1 && hotspot::ResidentGenes::fit(context, counts->shape());
    if (overlap) {
      std::future<CellGraph> graph = std::async(std::launch::async, build);
      counts = hold_genes(context, std::move(counts));
      return graph.get();
    }
    CellGraph graph = build();
    counts = hold_genes(context, std::move(counts));
    return graph;
  }

  /// Returns the genes for the pair stage.
  std::vector<Index> test_genes(Run& run, const Study& study,
                                const AutocorrelationOptions& options) const {
    const auto genes =
        autocorrelation(run.context, study.counts, study.graph, study.model, options);
    io::write_gene_table(run.context, run.output("genes.tsv"), study.dataset.features(), genes,
                         genes_by_z(genes));
    run.found("cells", study.graph.cells());
    run.found("edges", study.graph.edges());
    run.found("genes", std::ssize(genes));
    run.found("significant_genes",
              std::ssize(significant_genes(genes, gene_fdr_, std::ssize(genes))));
    return top_genes_ ? top_genes(genes, *top_genes_)
                      : significant_genes(genes, gene_fdr_, max_genes_);
  }

  void find_modules_among(Run& run, const Study& study, const std::vector<Index>& genes) const {
    const Context& context = run.context;
    const std::vector<std::string> names = names_of(study.dataset, genes);
    const LocalCorrelation pairs =
        local_correlation(context, study.counts, study.graph, study.model, genes);
    io::write_matrix(context, run.output("local_correlation_z.tsv.gz"), "gene", names, names,
                     pairs.z.view());
    if (write_pair_c_) {
      io::write_matrix(context, run.output("local_correlation_c.tsv.gz"), "gene", names, names,
                       pairs.c.view());
    }

    const GeneModules modules = find_modules(context, pairs.z, modules_);
    io::write_module_table(context, run.output("modules.tsv"), names, modules);
    io::write_linkage(context, run.output("linkage.tsv"), modules.linkage);
    io::GeneSets sets{.genes = module_members(modules, genes)};
    for (Index module = 1; module <= modules.count; ++module) {
      sets.names.push_back(std::to_string(module));
    }
    write_scores(run, study, "module_scores.tsv.gz", sets);
    run.found("genes_in_pairs", std::ssize(genes));
    run.found("modules", modules.count);
  }

  static void correlate_with_all(Run& run, const Study& study, std::span<const Index> genes) {
    if (genes.empty()) {
      return;
    }
    const LocalCorrelation pairs =
        local_correlation_with_all(run.context, study.counts, study.graph, study.model, genes);
    io::write_matrix(run.context, run.output("correlation_with_all_z.tsv.gz"), "gene",
                     study.dataset.features().names, names_of(study.dataset, genes),
                     pairs.z.view());
  }

  static void write_scores(Run& run, const Study& study, const std::string& file,
                           const io::GeneSets& sets) {
    const Matrix<float> scores =
        gene_set_scores(run.context, study.counts, study.graph, study.model, sets.genes);
    io::write_matrix(run.context, run.output(file), "cell", study.dataset.cell_names(), sets.names,
                     scores.view());
  }

  CountsArgument counts_;
  SimilarityOptions similarity_{counts_};
  NullModel model_ = NullModel::danb;
  std::string depth_;
  bool project_depth_ = true;
  std::vector<std::string> batches_;
  std::vector<std::string> covariates_;
  double gene_fdr_ = 0.05;
  Index max_genes_ = 2000;
  std::optional<Index> top_genes_;
  bool write_pair_c_ = false;
  ModuleOptions modules_;
  std::vector<std::string> queries_;
  std::string gene_sets_;
};

}  // namespace

std::unique_ptr<Command> hotspot_command() {
  return std::make_unique<HotspotCommand>();
}

}  // namespace cellwarp::cli
