#include "cellwarp/walk.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "cellwarp/neighbor_table.hpp"
#include "command.hpp"
#include "core/fail.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "counts_argument.hpp"
#include "io/name_join.hpp"
#include "walk_files.hpp"

namespace cellwarp::cli {
namespace {

using Words = std::vector<std::string>;

/// Values may be given by repeating an option, or with commas between them.
Words split_at_commas(const Words& lists) {
  Words words;
  for (const std::string& list : lists) {
    for (const auto word : std::views::split(list, ',')) {
      words.emplace_back(trim(std::string_view(word.begin(), word.end())));
    }
  }
  return words;
}

/// The value for one of `count` things, of an option given never, once for all, or once for each.
std::string value_for(const Words& lists, std::size_t position, std::size_t count,
                      std::string_view option) {
  const Words words = split_at_commas(lists);
  if (words.size() > 1 && words.size() != count) {
    fail_input("{} has {} values for {} files; give one value, or one for each", option,
               words.size(), count);
  }
  return words.empty() ? "" : words[words.size() == 1 ? 0 : position];
}

double parse_number(const std::string& text, std::string_view option) {
  const std::optional<double> number = parse_double(text);
  if (!number) {
    fail_input("{}: {} is not a number", option, in_quotes(text));
  }
  return *number;
}

EdgeWeight parse_weight(const std::string& text, std::string_view option) {
  if (text.empty() || text == "auto") {
    return {.tune = !text.empty()};
  }
  return {.value = parse_number(text, option)};
}

/// Whether `text` is the second of two words, the first being the default.
bool is_second(const std::string& text, std::string_view first, std::string_view second,
               std::string_view option) {
  if (!text.empty() && text != first && text != second) {
    fail_input("{}: {} is neither {} nor {}", option, in_quotes(text), first, second);
  }
  return text == second;
}

Words as_words(const std::vector<double>& numbers) {
  Words words;
  for (const double number : numbers) {
    words.push_back(fmt::format("{}", number));
  }
  return words;
}

class WalkCommand final : public Command {
 public:
  About about() const override {
    return {.name = "walk",
            .summary = "Label cells and variants on a cell-type tree, by network diffusion",
            .example =
                "cellwarp walk atac.h5ad --markers markers.tsv --genes genes.gtf --tree tree.nwk "
                "--regions eqtl/signals.tsv --out labels"};
  }

  void declare(Options& options) override {
    counts_.declare(options);
    declare_labels(options);
    declare_graph(options);
    declare_regions(options);
  }

  void run(Run& run) override {
    const Context& context = run.context;
    WalkData data = read_annotations(context);
    const Dataset cells =
        counts_.open(context, Values::counts, is_rna_ ? Modality::genes : Modality::peaks);
    Words cell_names = cells.cell_names();
    data.sources.counts = "the counts of " + counts_.path();
    std::optional<Dataset> genes;
    if (static_cast<int>(is_rna_) + static_cast<int>(!activity_.empty()) +
            static_cast<int>(!expression_.empty()) >
        1) {
      fail_input("give only one of --rna, --activity and --expression");
    }
    if (is_rna_) {
      data.gene_matrix = {&cells.counts(), cells.features(), true};
      data.sources.gene_matrix = "the genes of " + counts_.path();
    } else {
      data.counts = &cells.counts();
      data.peaks = cells.peaks();
    }
    if (const std::string& path = activity_.empty() ? expression_ : activity_; !path.empty()) {
      genes.emplace(
          context, path,
          DatasetOptions{.values = activity_.empty() ? Values::counts : Values::corrected_counts,
                         .layer = gene_layer_});
      data.gene_matrix = join_cells(context, *genes, path, cell_names);
      data.sources.gene_matrix = "the genes of " + path;
    }
    read_cell_columns(context, cells, std::ssize(cell_names), data);

    options_.seed = run.seed;
    options_.ineligible = split_at_commas(ineligible_);
    options_.region_set_weight = parse_weight(set_weight_, "--set-weight");
    options_.weight_grid.clear();
    for (const std::string& word : split_at_commas(
             weight_grid_.empty() ? as_words(WalkOptions().weight_grid) : weight_grid_)) {
      options_.weight_grid.push_back(parse_number(word, "--weight-grid"));
    }
    const WalkResult result = walk(context, data, options_);

    options_.graph = result.graph;
    label_weights_ = as_words(result.label_weights);
    filter_strengths_ = as_words(result.filter_strengths);
    set_weight_ = data.region_sets.empty() ? "" : fmt::format("{}", result.region_sets.weight);
    write_walk(run, cell_names, data, result);
  }

 private:
  void declare_labels(Options& options) {
    options
        .input("--markers", markers_,
               "Table of gene, label and logfc; repeat for several label sets")
        .required();
    options.input("--genes", genes_, "Gene annotation: GTF, or BED with the strand");
    options.input("--tree", trees_,
                  "Cell-type tree in Newick, for the label set in the same position");
    options.flag("--infer-tree", options_.infer_tree,
                 "Build a tree from the data where none is given");
    options
        .add("--label-weight", label_weights_,
             "Weight of the label edges, or auto [100 on all pairs, else its equivalent]")
        .named("W|auto");
    options.add("--weight-grid", weight_grid_, "Weights that auto tries [1e-5 to 1e5 in decades]")
        .named("W,...");
    options.choice("--marker-region", options_.use_gene_bodies,
                   {{"promoter", false}, {"body", true}},
                   "A marker's peaks: under its promoter, or its promoter and body");
    options.add("--promoter-upstream", options_.promoter_upstream,
                "Bases of a promoter before the gene's start");
    options.add("--promoter-downstream", options_.promoter_downstream,
                "Bases of a promoter after the gene's start");
    options.flag("--no-fold-changes", options_.use_fold_changes, "Let all markers count alike",
                 false);
    options.input("--filter", filters_,
                  "BED file; markers that miss it are scaled down. May repeat");
    options.add("--filter-strength", filter_strengths_, "From 0 to 1, or auto [1]").named("U|auto");
    options
        .add("--filter-mode", filter_modes_,
             "exclude scales down the markers that hit the filter [keep]")
        .named("keep|exclude");
    options.add("--filter-level", filter_levels_, "What a filter judges [gene]").named("gene|peak");
    options.input("--activity", activity_,
                  "Cells x genes activity, to link cells to labels in place of peaks");
    options.input("--expression", expression_,
                  "RNA counts of the same or further cells, for a multiome walk");
    options.add("--gene-layer", gene_layer_, "Layer of --activity or --expression").named("NAME");
    options.flag("--rna", is_rna_, "COUNTS holds RNA counts, not peaks");
    options
        .add("--set-column", set_column_,
             "Each cell's label set, by number from 1; other sets have no edge to it")
        .named("COLUMN");
  }

  void declare_graph(Options& options) {
    options.choice("--graph", options_.graph,
                   {{"auto", CellGraphKind::automatic},
                    {"jaccard", CellGraphKind::jaccard},
                    {"factored", CellGraphKind::factored},
                    {"cosine", CellGraphKind::cosine},
                    {"distance", CellGraphKind::distance},
                    {"snn", CellGraphKind::snn},
                    {"knn", CellGraphKind::knn},
                    {"multiome", CellGraphKind::multiome}},
                   fmt::format("Edges between cells; auto is jaccard up to {} cells, then factored",
                               max_exact_cells));
    options.add("-k", neighbors_, "Neighbours in a sparse graph [30, or 20 with --rna]")
        .at_least(1);
    options
        .add("--latent", latent_,
             "Embedding for the snn and distance graphs [LSI of the peaks, or PCA of the RNA]")
        .named("KEY|TABLE");
    options.flag("--no-self-loops", options_.self_loops,
                 "Give no cell an edge to itself, as CellWalker2 does", false);
    options.flag("--write-graph", options_.keep_graph, "Write the edges of a sparse graph");
    options.add("--restart", options_.restart, "Chance that the walk restarts at each step");
    options.add("--steps", steps_, "End the walk after so many steps [run to convergence]")
        .at_least(1);
    options.add("--tree-up", options_.tree_up, "Weight from a tree node to its parent");
    options.add("--tree-down", options_.tree_down, "Weight from a tree node to its child");
  }

  void declare_regions(Options& options) {
    options.input("--regions", regions_,
                  "Regions or eSNPs to label: BED, VCF, or a table such as eqtl's signals.tsv");
    options.add("--egene-fdr", egene_fdr_, "Largest qval of the rows taken from a table of genes")
        .range(0, 1);
    options.add("--region-padding", options_.region_padding,
                "Bases added to each side of a region");
    options.input("--enclosing", enclosing_,
                  "BED file; a region grows to cover the intervals that it overlaps");
    options.add("--significance", options_.significance, "A region is labelled below this pval");
    options
        .add("--ineligible", ineligible_,
             "Nodes, besides the root, that the published top rule may not choose")
        .named("NODE,...");
    options.input("--region-sets", region_sets_,
                  "BED file with a set's name in column 4; each set is scored as a node");
    options.add("--set-weight", set_weight_, "Weight of the region sets' edges, or auto [0.01]")
        .named("W|auto");
    options.add("--permutations", options_.permutations,
                "Random graphs for z-scores of region sets and between label sets");
    options.choice("--permute", options_.permute_regions, {{"labels", false}, {"regions", true}},
                   "What is redrawn for the z-scores of region sets");
    options
        .add("--permutation-groups", group_column_,
             "Redraw label edges within these groups; group 0 stays fixed")
        .named("COLUMN");
  }

  /// The small inputs are read first, so that a fault in one shows before the counts are.
  WalkData read_annotations(const Context& context) {
    const Stage stage(context, "read");
    options_.k = neighbors_.value_or(0);
    options_.steps = steps_.value_or(0);
    WalkData data{.label_sets = read_label_sets(context), .filters = read_filters()};
    data.sources = {.genes = "the genes of " + genes_,
                    .regions = "the regions of " + regions_,
                    .enclosing = "the intervals of " + enclosing_,
                    .region_sets = "the intervals of " + region_sets_};
    if (!genes_.empty()) {
      data.genes = read_genes(genes_);
    }
    if (!regions_.empty()) {
      data.regions = read_regions(context, regions_, egene_fdr_);
    }
    if (!enclosing_.empty()) {
      data.enclosing = read_bed(enclosing_).intervals;
    }
    if (!region_sets_.empty()) {
      data.region_sets = read_interval_sets(region_sets_);
    }
    return data;
  }

  std::vector<LabelSet> read_label_sets(const Context& context) const {
    if (trees_.size() > markers_.size()) {
      fail_input("there are {} trees for {} marker tables; give at most one for each",
                 trees_.size(), markers_.size());
    }
    std::vector<LabelSet> sets;
    for (std::size_t i = 0; i < markers_.size(); ++i) {
      LabelSet set{
          .name = fmt::format("set{}", i + 1),
          .markers = read_markers(context, markers_[i]),
          .weight = parse_weight(value_for(label_weights_, i, markers_.size(), "--label-weight"),
                                 "--label-weight"),
          .markers_source = markers_[i]};
      if (i < trees_.size()) {
        set.tree = read_newick(trees_[i]);
        set.tree_source = trees_[i];
      }
      sets.push_back(std::move(set));
    }
    return sets;
  }

  std::vector<MarkerFilter> read_filters() const {
    std::vector<MarkerFilter> filters;
    for (std::size_t i = 0; i < filters_.size(); ++i) {
      const auto value = [&](const Words& words, std::string_view option) {
        return value_for(words, i, filters_.size(), option);
      };
      const EdgeWeight strength =
          parse_weight(value(filter_strengths_, "--filter-strength"), "--filter-strength");
      filters.push_back(
          {.intervals = read_bed(filters_[i]).intervals,
           .strength = strength.tune ? std::nullopt : std::optional(strength.value.value_or(1)),
           .excludes_hits =
               is_second(value(filter_modes_, "--filter-mode"), "keep", "exclude", "--filter-mode"),
           .by_peak =
               is_second(value(filter_levels_, "--filter-level"), "gene", "peak", "--filter-level"),
           .source = "the intervals of " + filters_[i]});
    }
    return filters;
  }

  /// Cells that only an expression matrix has are added to `cell_names`.
  GeneMatrix join_cells(const Context& context, const Dataset& genes, const std::string& path,
                        Words& cell_names) const {
    GeneMatrix matrix{&genes.counts(), genes.features(), !expression_.empty(),
                      io::match_names(genes.cell_names(), cell_names)};
    const Index unmatched = std::ranges::count(matrix.cells, -1);
    if (unmatched == std::ssize(matrix.cells)) {
      fail_input("{} shares no cell with {}: {}", path, counts_.path(),
                 io::explain_mismatch(genes.cell_names(), cell_names));
    }
    if (const Index lacking = std::ssize(cell_names) - (std::ssize(matrix.cells) - unmatched);
        lacking > 0) {
      context.notice(fmt::format(
          "{} cells are not in {}, and reach the labels only through other cells", lacking, path));
    }
    if (!matrix.is_expression) {
      context.count_dropped("activity_rows_without_peaks", unmatched);
      return matrix;
    }
    for (std::size_t row = 0; row < matrix.cells.size(); ++row) {
      if (matrix.cells[row] < 0) {
        matrix.cells[row] = std::ssize(cell_names);
        cell_names.push_back(genes.cell_names()[row]);
      }
    }
    return matrix;
  }

  void read_cell_columns(const Context& context, const Dataset& cells, Index count,
                         WalkData& data) {
    if (!latent_.empty()) {
      data.latent = read_latent(context, cells, latent_);
    }
    if (!group_column_.empty()) {
      const Factor groups = cells.cell_column(group_column_).factor();
      for (const std::int32_t code : groups.codes) {
        options_.permutation_groups.push_back(
            code == Factor::missing || groups.levels[code] == "0" ? -1 : code);
      }
      options_.permutation_groups.resize(count, -1);
    }
    if (set_column_.empty()) {
      return;
    }
    const Factor sets = cells.cell_column(set_column_).factor();
    for (std::size_t set = 0; set < data.label_sets.size(); ++set) {
      const auto level = std::ranges::find(sets.levels, std::to_string(set + 1));
      if (level == sets.levels.end()) {
        fail_input(
            "--set-column: no cell has {} = {}; its values are {}. Number the label sets from 1",
            set_column_, set + 1, list_some(sets.levels));
      }
      for (const std::int32_t code : sets.codes) {
        data.label_sets[set].cells.push_back(code == level - sets.levels.begin());
      }
      data.label_sets[set].cells.resize(count);
    }
  }

  CountsArgument counts_;
  WalkOptions options_;
  Words markers_;
  Words trees_;
  Words label_weights_;
  Words weight_grid_;
  Words filters_;
  Words filter_strengths_;
  Words filter_modes_;
  Words filter_levels_;
  Words ineligible_;
  std::string genes_;
  std::string activity_;
  std::string expression_;
  std::string gene_layer_;
  std::string latent_;
  std::string regions_;
  std::string enclosing_;
  std::string region_sets_;
  std::string set_weight_;
  std::string set_column_;
  std::string group_column_;
  std::optional<Index> neighbors_;
  std::optional<Index> steps_;
  double egene_fdr_ = 0.05;
  bool is_rna_ = false;
};

}  // namespace

std::unique_ptr<Command> walk_command() {
  return std::make_unique<WalkCommand>();
}

}  // namespace cellwarp::cli
