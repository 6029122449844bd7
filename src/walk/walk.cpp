#include "cellwarp/walk.hpp"

#include <algorithm>
#include <numeric>

#include "core/stage.hpp"
#include "core/text.hpp"
#include "walk/input_checks.hpp"
#include "walk/limits.hpp"
#include "walk/network.hpp"
#include "walk/permutations.hpp"
#include "walk/published_rules.hpp"
#include "walk/region_labels.hpp"
#include "walk/region_sets.hpp"
#include "walk/tuning.hpp"

namespace cellwarp {
namespace walking {
namespace {

/// The memory that everything but the open peaks and the cell graph takes at its height.
Index working_bytes(const WalkData& data, Index labels, const WalkOptions& options) {
  Index nodes = options.infer_tree ? 2 * labels : labels;
  for (const LabelSet& set : data.label_sets) {
    nodes += set.tree ? set.tree->size() - std::ssize(set.tree->leaves()) : 0;
  }
  const Index sets = std::ssize(data.region_sets);
  if (nodes + sets > max_nodes) {
    fail_input(
        "there are {} labels, tree nodes and region sets, and the limit is {}; check that the "
        "label column names cell types",
        nodes + sets, max_nodes);
  }
  const Index panel =
      std::min(panel_width, round_up(options.steps > 0 ? nodes : labels + sets, panel_granule));
  constexpr Index small_items = 64;
  const Index per_cell = 4 * labels + 3 * sets + 2 * nodes + 4 * panel + small_items;
  const Index per_region = 5 * labels + 3 * nodes + small_items;
  const Index per_peak = 2 * panel;
  const Index floats = count_cells(data) * per_cell + std::ssize(data.regions) * per_region +
                       std::ssize(data.peaks) * per_peak + 12 * (nodes + sets) * (nodes + sets);
  return floats * static_cast<Index>(sizeof(float));
}

/// The labels that have an edge to some cell. The others are reported.
std::vector<Index> usable_labels(const WalkData& data, const MarkerWeights& markers,
                                 const Matrix<float>& shares, const LeftOutLog& left_out) {
  const std::vector<Index> columns = columns_with_edges(shares);
  std::vector<std::string> unusable;
  for (Index column = 0; column < shares.cols(); ++column) {
    if (!std::ranges::binary_search(columns, column)) {
      unusable.push_back(markers.labels[column]);
    }
  }
  for (Index set = 0; set < std::ssize(data.label_sets); ++set) {
    const auto usable =
        std::ranges::count(columns, set, [&](Index column) { return markers.sets[column]; });
    if (usable == 0 || columns.size() < 2) {
      fail_input(
          "{} of the labels of {} have an edge to a cell, and a walk needs two. Without one: {}. "
          "Check that the markers are up in their labels, and that genes and peaks are of one "
          "genome build",
          usable, data.label_sets[set].markers_source, list_some(unusable, 8));
    }
  }
  left_out.add("labels_without_edges", "labels whose markers are up in no cell, and are dropped",
               unusable);
  return columns;
}

void notice_missing_strands(const Context& context, const WalkData& data) {
  constexpr Index enough_to_tell = 20;
  if (!data.gene_matrix && std::ssize(data.genes) >= enough_to_tell &&
      std::ranges::none_of(data.genes, &Gene::minus_strand)) {
    context.notice(fmt::format(
        "none of {} is on the minus strand, so each promoter is taken at the lower end; a BED "
        "file has the strand in column 6",
        data.sources.genes));
  }
}

void report_unscored(std::span<const Region> regions, std::span<const RegionLabel> labels,
                     const LeftOutLog& left_out) {
  std::vector<std::string> off_peaks;
  std::vector<std::string> closed;
  for (std::size_t i = 0; i < regions.size(); ++i) {
    if (labels[i].open_cells == 0) {
      (labels[i].peaks == 0 ? off_peaks : closed).push_back(regions[i].name);
    }
  }
  left_out.add("regions_on_no_peak", "regions on no peak, left unscored", off_peaks);
  left_out.add("regions_open_in_no_cell", "regions that are open in no cell, left unscored",
               closed);
}

/// One walk, stage by stage.
class Walk {
 public:
  Walk(const Context& context, const WalkData& data, const WalkOptions& options)
      : context_(context),
        data_(data),
        options_(options),
        peaks_(data.peaks),
        left_out_(context, result_.left_out) {
    check_inputs(data, peaks_, options);
    notice_missing_strands(context, data);
    result_.graph = options_.graph = resolve_graph(data, options.graph);
    if (options.keep_graph && !is_sparse(result_.graph)) {
      fail_input("only a sparse graph can be written; use --graph knn or snn");
    }
  }

  void link_cells_to_labels() {
    sites_ = find_sites(peaks_, data_.regions, options_.region_padding, data_.enclosing);
    tuning_ = tune(context_, data_, peaks_, options_);
    markers_ = weigh_markers(data_, peaks_, tuning_.filter_strengths, options_, left_out_);
    reserved_bytes_ = working_bytes(data_, std::ssize(markers_.labels), options_);
    require_memory(reserved_bytes_, context_.memory_available(),
                   "the scores of all cells and regions");
    profiles_ = read_profiles(context_, data_, peaks_, markers_, sites_, reserved_bytes_);
    const Index with_counts = std::ranges::count(profiles_.has_counts, true);
    if (with_counts < 2) {
      fail_input("{} are 0 in all but {} cells, and a walk needs two; check --layer",
                 data_.sources.counts, with_counts);
    }
    if (with_counts < std::ssize(profiles_.has_counts)) {
      context_.count_dropped("cells_without_counts",
                             std::ssize(profiles_.has_counts) - with_counts);
    }

    for (const LabelSet& set : data_.label_sets) {
      trees_.push_back(set.tree);
    }
    layout_ =
        arrange_labels(markers_, usable_labels(data_, markers_, profiles_.label_shares, left_out_),
                       data_.label_sets, trees_, left_out_);
    if (!options_.infer_tree) {
      eligible_ = eligible_nodes(layout_.nodes, options_.ineligible);
    }
  }

  void link_cells() {
    graph_ = make_cell_graph(context_, data_, profiles_, options_, reserved_bytes_,
                             options_.keep_graph ? &result_.cell_graph : nullptr);
    result_.graph_error = graph_->traits().error;
    for (const std::optional<double>& weight : tuning_.label_weights) {
      result_.label_weights.push_back(
          weight ? *weight : default_label_weight(data_, profiles_, *graph_, options_.graph));
    }
    leaf_weights_ = layout_.leaf_weights(result_.label_weights);
    edges_ = to_edges(context_, profiles_.label_shares, layout_.columns, leaf_weights_);
    result_.label_edges = to_edges(context_, profiles_.label_shares, layout_.columns,
                                   std::vector(leaf_weights_.size(), 1.0));
  }

  void diffuse_labels() {
    const Stage stage(context_, "diffusion");
    CellLabels labels;
    const auto allocate = [&] { labels = allocate_labels(context_, edges_.rows(), layout_.nodes); };
    diffusion_ = diffuse_over(edges_, allocate);
    if (!trees_[0]) {
      result_.inferred_tree = cluster_labels(markers_, layout_, 0, diffusion_.among_labels);
    }
    if (options_.infer_tree) {
      for (Index set = 0; set < std::ssize(trees_); ++set) {
        if (!trees_[set]) {
          trees_[set] = cluster_labels(markers_, layout_, set, diffusion_.among_labels);
        }
      }
      layout_ = arrange_labels(markers_, layout_.columns, data_.label_sets, trees_, {});
      eligible_ = eligible_nodes(layout_.nodes, options_.ineligible);
      labels = {};
      diffusion_ = diffuse_over(edges_, allocate);
    }
    cells_ =
        label_cells(context_, diffusion_, layout_.nodes, profiles_.has_counts, std::move(labels));
  }

  /// Region sets against labels, and label sets against each other.
  void compare_sets() {
    const EdgePermutation labels = {result_.label_edges, layout_.nodes, data_.label_sets, options_};
    if (!data_.region_sets.empty()) {
      const Stage stage(context_, "region_sets");
      result_.region_sets = score_region_sets(context_, data_, *graph_, labels, leaf_weights_,
                                              std::move(profiles_.set_shares));
    }
    if (options_.permutations > 0 && data_.label_sets.size() > 1) {
      std::vector<Index> leaves(leaf_weights_.size());
      std::iota(leaves.begin(), leaves.end(), 0);
      result_.label_z =
          permutation_z(context_, options_, diffusion_.among_labels, [&](Random random) {
            const Matrix<float> redrawn = labels.redraw(context_, random);
            return diffuse_over(to_edges(context_, redrawn, leaves, leaf_weights_)).among_labels;
          });
    }
  }

  void label_regions_and_genes() {
    const Stage stage(context_, "regions");
    const HeldOutLabels held_out = {
        layout_,    markers_, profiles_.marker_cells, profiles_.label_shares,   leaf_weights_,
        diffusion_, cells_,   1 - options_.restart,   graph_->traits().diagonal};
    graph_.reset();
    result_.regions =
        label_regions(context_, *profiles_.open_peaks, sites_, held_out, options_.significance);
    apply_published_rules(context_, layout_.nodes, eligible_, result_.regions);
    result_.genes = find_divergent_genes(context_, layout_.nodes, data_.regions, result_.regions);
    report_unscored(data_.regions, result_.regions.labels, left_out_);
  }

  WalkResult take_result() {
    result_.filter_strengths = std::move(tuning_.filter_strengths);
    result_.tuning = std::move(tuning_.points);
    result_.nodes = std::move(layout_.nodes);
    result_.label_influence = std::move(diffusion_.among_labels);
    result_.cells = std::move(cells_.labels);
    return std::move(result_);
  }

 private:
  Diffusion diffuse_over(
      const Matrix<float>& edges, const std::function<void()>& meanwhile = [] {}) const {
    return diffuse(context_, *graph_, edges, tree_links(layout_.nodes, options_), options_.restart,
                   options_.steps, meanwhile);
  }

  const Context& context_;
  const WalkData& data_;
  WalkOptions options_;
  IntervalIndex peaks_;
  WalkResult result_;
  LeftOutLog left_out_;

  RegionSites sites_;
  Tuning tuning_;
  MarkerWeights markers_;
  Index reserved_bytes_ = 0;
  CellProfiles profiles_;
  std::vector<std::optional<Tree>> trees_;
  LabelLayout layout_;
  std::vector<bool> eligible_;

  std::unique_ptr<CellGraph> graph_;
  std::vector<double> leaf_weights_;
  Matrix<float> edges_;
  Diffusion diffusion_;
  ScoredCells cells_;
};

}  // namespace
}  // namespace walking

WalkResult walk(const Context& context, const WalkData& data, const WalkOptions& options) {
  const Stage stage(context, "graph");
  walking::Walk walk(context, data, options);
  walk.link_cells_to_labels();
  walk.link_cells();
  walk.diffuse_labels();
  walk.compare_sets();
  if (!data.regions.empty()) {
    walk.label_regions_and_genes();
  }
  return walk.take_result();
}

}  // namespace cellwarp
