#include "similarity_options.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "cellwarp/embed.hpp"
#include "cellwarp/neighbor_table.hpp"
#include "core/fail.hpp"
#include "core/sparse_rows.hpp"
#include "core/stage.hpp"
#include "core/text.hpp"
#include "io/hotspot_tables.hpp"
#include "io/matrices/value_rule.hpp"
#include "naming_source.hpp"

namespace cellwarp::cli {
namespace {

constexpr Index default_neighbors = 30;

bool mentions(const std::string& source, std::initializer_list<std::string_view> words) {
  const std::string name = to_lower(std::filesystem::path(source).filename().string());
  return std::ranges::any_of(
      words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

bool holds_counts(const Context& context, const CountSource& source) {
  bool all_counts = true;
  source.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    const SparseView rows = block.matrix;
    const std::span values(rows.values + rows.offsets[0], rows.entries());
    all_counts = all_counts && !io::find_forbidden(values, Values::counts);
  });
  return all_counts;
}

}  // namespace

void SimilarityOptions::declare(Options& options) {
  options.input("--latent", latent_, "Coordinates of the cells: a key of obsm, or a table")
      .named("KEY|TABLE");
  options
      .input("--distances", distances_, "Distances between cells: a key of obsp, or a square table")
      .named("KEY|TABLE");
  options.add("--graph", graph_, "A graph in obsp, such as scanpy's connectivities").named("KEY");
  options.input("--neighbors", neighbors_, "Neighbours, as `cellwarp knn` writes them");
  options.input("--tree", tree_, "Newick lineage tree whose leaves are the cells");
  options.add("-k", k_, "Neighbours of each cell [30, or all those of --neighbors]").at_least(1);
  options.flag("--weighted", weighted_,
               "Weigh neighbours by distance, or by the values of --graph");
  options
      .add("--neighborhood-factor", neighborhood_factor_,
           "With --weighted, weights fall to 1/e at neighbour number k / this")
      .at_least(1);
  options.choice("--metric", metric_,
                 {{"euclidean", Metric::euclidean}, {"cosine", Metric::cosine}},
                 "Distance between coordinates");
  options.choice("--tree-ties", tree_ties_,
                 {{"random", TreeTies::random}, {"shared", TreeTies::shared}},
                 "Draw among equally near leaves by --seed, or share the weight among them");
  options.add("--components", components_, "Principal components, if the counts are embedded")
      .at_least(1);
}

std::vector<std::string> SimilarityOptions::sources() const {
  const std::pair<const char*, const std::string&> all[] = {{"--latent", latent_},
                                                            {"--distances", distances_},
                                                            {"--graph", graph_},
                                                            {"--neighbors", neighbors_},
                                                            {"--tree", tree_}};
  std::vector<std::string> given;
  for (const auto& [name, value] : all) {
    if (!value.empty()) {
      given.emplace_back(name);
    }
  }
  return given;
}

std::string SimilarityOptions::source_name(const Dataset& dataset) const {
  const std::string source = latent_ + distances_ + graph_ + neighbors_ + tree_;
  if (source.empty()) {
    return counts_.path();
  }
  const bool is_key = find_name(dataset.embedding_names(), source).has_value() ||
                      find_name(dataset.graph_names(), source).has_value();
  return is_key ? fmt::format("{}, {}", counts_.path(), source) : source;
}

void SimilarityOptions::check() const {
  const std::vector<std::string> given = sources();
  if (given.size() > 1) {
    fail_input("{} and {} both say which cells are alike; give one of them", given[0], given[1]);
  }
  if (weighted_ && !tree_.empty()) {
    fail_input("a tree gives an unweighted graph; leave out --weighted");
  }
  if (k_ && !graph_.empty()) {
    fail_input("--graph uses every stored edge; leave out -k, or use --distances");
  }
}

SparseMatrix SimilarityOptions::weights(const Run& run, const Dataset& dataset,
                                        const CountSource& counts, Values values) {
  const Context& context = run.context;
  const Stage stage(context, "knn");
  if (!graph_.empty()) {
    return stored_weights(dataset);
  }

  SparseMatrix neighbors;
  if (!neighbors_.empty()) {
    const NeighborGraph table =
        read_neighbors(context, neighbors_, dataset.cell_names(), weighted_);
    k_ = k_.value_or(table.k());
    neighbors = naming_source(neighbors_, [&] { return neighbor_distances(table, *k_); });
  } else {
    k_ = k_.value_or(default_neighbors);
    if (!tree_.empty()) {
      const Tree tree = read_newick(tree_);
      return naming_source(tree_, [&] {
        return tree_weights(context, tree, dataset.cell_names(), {*k_, tree_ties_, run.seed});
      });
    }
    neighbors = distances_.empty()
                    ? neighbor_distances(nearest_in_space(run, dataset, counts, values), *k_)
                    : nearest_by_distance(context, dataset);
  }
  return weighted_ ? gaussian_weights(context, std::move(neighbors), neighborhood_factor_)
                   : unit_weights(std::move(neighbors));
}

SparseMatrix SimilarityOptions::stored_weights(const Dataset& dataset) const {
  if (weighted_ && mentions(graph_, {"distance"})) {
    fail_input("--graph {0} --weighted would give far cells the most weight; use --distances {0}",
               graph_);
  }
  return weighted_ ? dataset.graph(graph_) : binary_weights(dataset.graph(graph_));
}

SparseMatrix SimilarityOptions::nearest_by_distance(const Context& context,
                                                    const Dataset& dataset) const {
  const std::vector<std::string>& cells = dataset.cell_names();
  const std::vector<std::string> keys = dataset.graph_names();
  if (!find_name(keys, distances_) && !std::filesystem::exists(distances_)) {
    fail_input("--distances {} is neither a file nor a key of obsp, which has: {}",
               in_quotes(distances_), list_some(keys));
  }
  if (!find_name(keys, distances_)) {
    const Matrix<double> table = io::read_distance_table(context, distances_, cells);
    return naming_source(distances_,
                         [&] { return neighbor_distances(context, table, *k_, cells); });
  }
  if (mentions(distances_, {"connectivities"})) {
    fail_input("--distances {0} would take the weakest edges as the nearest; use --graph {0}",
               distances_);
  }
  const SparseMatrix stored = dataset.graph(distances_);
  SparseMatrix nearest = naming_source(
      source_name(dataset), [&] { return neighbor_distances(context, stored, *k_, cells); });
  if (nearest.entries() < *k_ * nearest.rows()) {
    context.notice(fmt::format("{} stores {:.1f} of the {} neighbours asked for, on average",
                               distances_, static_cast<double>(nearest.entries()) / nearest.rows(),
                               *k_));
  }
  return nearest;
}

NeighborGraph SimilarityOptions::nearest_in_space(const Run& run, const Dataset& dataset,
                                                  const CountSource& counts, Values values) const {
  const KnnOptions search{.k = *k_, .metric = metric_, .names = dataset.cell_names()};
  if (!latent_.empty()) {
    const Matrix<double> latent = read_latent(run.context, dataset, latent_);
    return naming_source(source_name(dataset),
                         [&] { return nearest_neighbors(run.context, latent, search); });
  }
  // Normalising and taking logarithms a second time would flatten the differences between cells.
  const bool normalized = values == Values::any && !holds_counts(run.context, counts);
  const Embedding embedding = embed(
      run.context, counts, {.components = components_, .normalized = normalized, .seed = run.seed});
  return nearest_neighbors(run.context, embedding.scores, search);
}

void SimilarityOptions::report_circularity(Run& run) const {
  const std::string source = latent_ + distances_ + graph_ + neighbors_;
  const char* consequence = "pval and fdr rank the genes but are not error rates";
  const bool likely = mentions(source, {"pca", "umap", "tsne", "scvi", "harmony"});
  std::string verdict = "no";
  if (sources().empty()) {
    verdict = "yes";
    run.context.notice(fmt::format("the graph comes from the tested genes, so {}", consequence));
  } else if (likely || (tree_.empty() && !mentions(source, {"spatial"}))) {
    verdict = likely || source == "connectivities" || source == "distances" ? "likely" : "unknown";
    run.context.notice(fmt::format("if {} was computed from the tested genes, {}",
                                   in_quotes(source), consequence));
  }
  run.found("graph_from_tested_genes", verdict);
}

}  // namespace cellwarp::cli
