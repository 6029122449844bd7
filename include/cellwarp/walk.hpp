#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/counts.hpp"
#include "cellwarp/dataset.hpp"
#include "cellwarp/label_nodes.hpp"
#include "cellwarp/tree.hpp"
#include "cellwarp/walk_inputs.hpp"

namespace cellwarp {

/// A cells x genes matrix whose marker columns link cells to labels, in place of peaks.
struct GeneMatrix {
  const CountSource* counts = nullptr;
  Features genes;
  /// RNA counts, which are log-normalised and scaled. Otherwise gene activity, used as peaks are.
  bool is_expression = false;
  /// The cell of each row, or -1 to leave the row out. Empty if row i is cell i. Cells that have
  /// no peak counts follow those that have.
  std::vector<Index> cells;
};

/// The weight of a set of edges: the default, a given number, or the best on a grid.
struct EdgeWeight {
  std::optional<double> value;
  bool tune = false;
};

struct LabelSet {
  /// Put before a label that an earlier set also has.
  std::string name;
  std::vector<Marker> markers;
  /// Its leaves are the labels. Without one the set is flat.
  std::optional<Tree> tree;
  /// By default 100 on all-pairs Jaccard, in proportion to the degree on another graph, and 1
  /// for expression.
  EdgeWeight weight;
  /// Whether the set has edges to each cell. Empty for all cells.
  std::vector<bool> cells;
  /// What error messages call the markers and the tree.
  std::string markers_source = "the markers";
  std::string tree_source = "the tree";
};

/// Scales down the markers that miss a set of intervals, or those that hit it.
struct MarkerFilter {
  std::vector<Interval> intervals;
  /// From 0 (no effect) to 1 (removal). Without a value, the better of 0 and 1 is taken.
  std::optional<double> strength = 1;
  bool excludes_hits = false;
  /// Judge each peak, and not each gene by its promoter and body.
  bool by_peak = false;
  /// What error messages call the intervals.
  std::string source = "the intervals of a filter";
};

/// What error messages call each input, such as "the regions of esnps.bed".
struct WalkSources {
  std::string counts = "the counts";
  std::string genes = "the genes";
  std::string gene_matrix = "the genes of the matrix";
  std::string regions = "the regions";
  std::string enclosing = "the enclosing intervals";
  std::string region_sets = "the region sets";
};

struct WalkData {
  /// Cells x peaks. May be absent if there is an expression matrix, but regions need it.
  const CountSource* counts = nullptr;
  std::vector<Interval> peaks;
  std::vector<Gene> genes;
  std::optional<GeneMatrix> gene_matrix;
  /// Cells x dimensions, for `snn`, `distance` and the RNA part of `multiome`. Made if empty.
  Matrix<double> latent;

  std::vector<LabelSet> label_sets;
  std::vector<MarkerFilter> filters;
  std::vector<Region> regions;
  /// A region that overlaps some of these intervals grows to cover them.
  std::vector<Interval> enclosing;
  /// Each becomes a node of a second walk, which scores it against the labels.
  std::vector<IntervalSet> region_sets;
  WalkSources sources;
};

enum class CellGraphKind {
  /// For peaks alone, `jaccard` up to `max_exact_cells` and then `factored`.
  automatic,
  /// The Jaccard similarity of all pairs of cells.
  jaccard,
  /// A close approximation of `jaccard`, in linear time and memory.
  factored,
  /// The cosine between the open peaks of all pairs of cells.
  cosine,
  /// For all pairs, 1 less their distance in a latent space as a share of the largest.
  distance,
  /// Jaccard similarity between cells of which one is among the other's k nearest.
  knn,
  /// Shared nearest neighbours in a latent space.
  snn,
  /// Shared nearest neighbours under a blend of ATAC and RNA similarity.
  multiome,
};

constexpr bool is_sparse(CellGraphKind kind) {
  return kind == CellGraphKind::knn || kind == CellGraphKind::snn ||
         kind == CellGraphKind::multiome;
}

inline constexpr Index max_exact_cells = 20'000;

struct WalkOptions {
  CellGraphKind graph = CellGraphKind::automatic;
  /// Neighbours in the sparse graphs. 0 takes 30, or 20 for expression alone.
  Index k = 0;
  /// CellWalkR keeps each cell's edge to itself; CellWalker2 does not.
  bool self_loops = true;
  /// Returns the weights of a sparse graph with the result.
  bool keep_graph = false;

  Index promoter_upstream = 2000;
  Index promoter_downstream = 200;
  bool use_gene_bodies = false;
  bool use_fold_changes = true;

  double restart = 0.5;
  /// Ends the walk after this many steps. 0 runs it to convergence.
  Index steps = 0;
  /// The weights from a tree node to its parent, and back.
  double tree_up = 1;
  double tree_down = 1;
  /// Gives each flat set the tree that a first, flat walk suggests.
  bool infer_tree = false;
  /// The weights that tuning tries.
  std::vector<double> weight_grid = {1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1, 1e1, 1e2, 1e3, 1e4, 1e5};

  /// Bases added to each side of a region.
  Index region_padding = 0;
  /// A region is labelled if its p-value is below this.
  double significance = 0.05;
  /// Nodes, besides the roots, that the published *top* rule may not choose.
  std::vector<std::string> ineligible;

  /// By default 0.01.
  EdgeWeight region_set_weight;
  /// Random graphs for the z-scores of region sets, and of one label set against another.
  Index permutations = 0;
  /// For region sets: redraws each set's regions from those of all sets, and not the label edges.
  bool permute_regions = false;
  /// Label edges are redrawn within these groups of cells; a negative group stays fixed. Empty
  /// makes one group of all.
  std::vector<std::int32_t> permutation_groups;
  std::uint64_t seed = 0;
};

/// A cell without counts has NaN scores, and `no_label` as its labels.
struct CellLabels {
  /// Cells x nodes: the chance that a walk which restarts at the cell is at the node.
  Matrix<float> influence;
  /// The influence, scaled so that each column has mean 0 and maximum 1.
  Matrix<float> scores;
  /// The best leaf, the second best, and the best of all nodes.
  Array<NodeId> label;
  Array<NodeId> runner_up;
  Array<NodeId> node;
  /// Cells x label sets: the best leaf of each set.
  Matrix<NodeId> label_by_set;
  /// The score of `label` minus that of `runner_up`.
  Array<double> margin;
  /// High for a cell that lies between two unlike labels.
  Array<double> doublet_score;
  /// The margin is below its 10% quantile.
  std::vector<bool> uncertain;
  /// Leaves x leaves: the uncertain cells by their two best labels, in either order.
  Matrix<Index> uncertain_pairs;
};

struct RegionLabel {
  static constexpr double missing = std::numeric_limits<double>::quiet_NaN();

  Index peaks = 0;
  /// The cells with a count in one of those peaks. With none, the region is unscored.
  Index open_cells = 0;
  /// From a test of each node that is calibrated for depth, and adjusted for the nodes tried.
  NodeId label = no_label;
  double log_pval = missing;
  double fdr = missing;
  /// The published rules, which are not tests: `flat` without a tree, the other two with one.
  NodeId flat = no_label;
  NodeId tree_specific = no_label;
  NodeId tree_top = no_label;
  /// The plain binomial test of each node's share of the depth, and its least unadjusted p-value.
  NodeId binomial_label = no_label;
  double binomial_log_pval = missing;
};

/// The matrices are regions x nodes, with NaN for an unscored region.
struct RegionLabels {
  std::vector<RegionLabel> labels;
  /// The mean influence of each node on the region's open cells.
  Matrix<float> influence;
  /// The influence, standardised across the nodes.
  Matrix<float> z;
  /// With a tree, `z` standardised across the regions and summed over each node's children.
  Matrix<float> scores;
};

struct GeneDivergence {
  std::string gene;
  Index regions = 0;
  Index scored_regions = 0;
  /// The distinct labels of its regions, by the test and by the published rule.
  std::vector<NodeId> labels;
  std::vector<NodeId> published_labels;
  /// The largest L1 distance between the scores of two of its regions.
  double max_distance = 0;
  /// Two of `labels` are unrelated.
  bool divergent = false;
  /// Two of `published_labels` are unrelated and, with a tree, `max_distance` is large.
  bool divergent_published = false;
};

struct RegionSetScores {
  double weight = 0;
  /// Cells x sets: the share of the cell's counts in the set's peaks.
  Matrix<float> edges;
  /// Sets x nodes. `z` is empty without permutations.
  Matrix<double> influence;
  Matrix<double> z;
};

/// One setting that tuning tried. Higher homogeneity is better.
struct TuningPoint {
  std::vector<double> label_weights;
  std::vector<double> filter_strengths;
  double homogeneity = 0;
  Index labels_used = 0;
};

/// A label, tree leaf or marker gene that the walk could not use as given.
struct LeftOut {
  std::string kind;
  std::string name;
};

struct WalkResult {
  /// What the options left open.
  CellGraphKind graph = CellGraphKind::automatic;
  std::vector<double> label_weights;
  std::vector<double> filter_strengths;
  std::vector<TuningPoint> tuning;
  /// For the factored graph, its mean relative error over a sample of pairs of cells.
  std::optional<double> graph_error;
  /// Cells x cells, with `keep_graph`. The indices of a row are in no order.
  SparseMatrix cell_graph;

  LabelNodes nodes;
  /// Cells x leaves, before the label weight.
  Matrix<float> label_edges;
  /// Nodes x nodes, from row to column. Between two label sets it maps one onto the other.
  Matrix<double> label_influence;
  /// Empty without permutations, or with one label set.
  Matrix<double> label_z;
  /// If the first label set came without a tree: complete linkage of its labels' influence.
  std::optional<Tree> inferred_tree;

  CellLabels cells;
  RegionLabels regions;
  /// In order of first appearance among the regions.
  std::vector<GeneDivergence> genes;
  RegionSetScores region_sets;
  std::vector<LeftOut> left_out;
};

/// Labels cells, regions and genes by a random walk with restart over cells and cell types.
/// Timed as the stages "graph", "diffusion" and "regions". Equal bits for any thread count and
/// memory budget.
WalkResult walk(const Context& context, const WalkData& data, const WalkOptions& options = {});

}  // namespace cellwarp
