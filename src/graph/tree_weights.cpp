#include <algorithm>
#include <limits>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cellwarp/cell_graph.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/text.hpp"

namespace cellwarp {
namespace {

constexpr Index cells_per_task = 512;
constexpr Index example_names = 3;
/// The directed weights, and the three copies that making them symmetric needs.
constexpr Index bytes_per_edge = 48;

/// The leaf of each cell.
std::vector<Index> match_leaves(const Tree& tree, std::span<const std::string> cell_names) {
  std::unordered_map<std::string_view, Index> cell_of_name;
  for (Index cell = 0; cell < std::ssize(cell_names); ++cell) {
    cell_of_name.emplace(cell_names[cell], cell);
  }
  std::vector<Index> leaf_of_cell(cell_names.size(), -1);
  std::vector<std::string> strays;
  for (const Index leaf : tree.leaves()) {
    const auto found = cell_of_name.find(tree.name(leaf));
    if (found == cell_of_name.end()) {
      strays.push_back(tree.name(leaf));
    } else if (std::exchange(leaf_of_cell[found->second], leaf) >= 0) {
      fail_input("the tree has two leaves named {}; each cell must be one leaf",
                 in_quotes(tree.name(leaf)));
    }
  }

  std::vector<std::string> absent;
  for (Index cell = 0; cell < std::ssize(cell_names); ++cell) {
    if (leaf_of_cell[cell] < 0) {
      absent.push_back(cell_names[cell]);
    }
  }
  if (!strays.empty() || !absent.empty()) {
    fail_input(
        "the leaves of the tree differ from the cells. Leaves that are not cells: {}. Cells that "
        "are not leaves: {}. Prune the tree or subset the counts until they match",
        list_some(strays, example_names), list_some(absent, example_names));
  }
  return leaf_of_cell;
}

/// The cells ordered by depth and then from left to right, so that those at one depth under one
/// node are a range. That lets a search count and draw from a polytomy without listing it.
class LeafIndex {
 public:
  struct Leaf {
    Index depth;
    /// The position among all leaves from left to right.
    Index rank;
    std::int32_t cell;

    auto operator<=>(const Leaf&) const = default;
  };
  using Range = std::span<const Leaf>;

  LeafIndex(const Tree& tree, std::span<const Index> leaf_of_cell)
      : tree_(tree), nodes_(tree.size()) {
    measure_subtrees();
    for (std::int32_t cell = 0; cell < std::ssize(leaf_of_cell); ++cell) {
      const Node& node = nodes_[leaf_of_cell[cell]];
      leaves_.push_back({node.depth, node.first_rank, cell});
    }
    std::ranges::sort(leaves_);
  }

  /// Appends the leaves that are exactly `distance` edges from `leaf`.
  void leaves_at(Index leaf, Index distance, std::vector<Range>& found) const {
    const Index leaf_depth = nodes_[leaf].depth;
    for (Index below = leaf; nodes_[below].fork != Tree::no_parent; below = nodes_[below].fork) {
      const Node& fork = nodes_[nodes_[below].fork];
      const Index steps_down = distance - (leaf_depth - fork.depth);
      if (steps_down < 1) {
        break;
      }
      const Node& own = nodes_[below];
      const Index depth = fork.depth + steps_down;
      if (depth >= fork.shallowest_leaf) {
        append(depth, fork.first_rank, own.first_rank, found);
        append(depth, own.first_rank + own.leaves, fork.first_rank + fork.leaves, found);
      }
    }
  }

 private:
  struct Node {
    Index depth = 0;
    Index leaves = 0;
    Index first_rank = 0;
    Index shallowest_leaf = std::numeric_limits<Index>::max();
    /// The nearest ancestor with more than one child.
    Index fork = Tree::no_parent;
  };

  void measure_subtrees() {
    for (Index node = 1; node < tree_.size(); ++node) {
      const Index parent = tree_.parent(node);
      nodes_[node].depth = nodes_[parent].depth + 1;
      nodes_[node].fork = tree_.children(parent).size() > 1 ? parent : nodes_[parent].fork;
    }
    for (Index node = tree_.size() - 1; node > 0; --node) {
      Node& child = nodes_[node];
      if (tree_.is_leaf(node)) {
        child.leaves = 1;
        child.shallowest_leaf = child.depth;
      }
      Node& parent = nodes_[tree_.parent(node)];
      parent.leaves += child.leaves;
      parent.shallowest_leaf = std::min(parent.shallowest_leaf, child.shallowest_leaf);
    }
    for (Index node = 0; node < tree_.size(); ++node) {
      Index rank = nodes_[node].first_rank;
      for (const Index child : tree_.children(node)) {
        nodes_[child].first_rank = rank;
        rank += nodes_[child].leaves;
      }
    }
  }

  void append(Index depth, Index first_rank, Index end_rank, std::vector<Range>& found) const {
    if (first_rank < end_rank) {
      const auto first = std::ranges::lower_bound(leaves_, Leaf{depth, first_rank, 0});
      const auto end = std::lower_bound(first, leaves_.end(), Leaf{depth, end_rank, 0});
      found.emplace_back(first, end);
    }
  }

  const Tree& tree_;
  std::vector<Node> nodes_;
  std::vector<Leaf> leaves_;
};

/// The leaves that are nearer than a cell's k-th neighbour, and those that tie with it.
struct Neighborhood {
  std::vector<LeafIndex::Range> nearer;
  std::vector<LeafIndex::Range> tied;
  Index nearer_count = 0;
  Index tied_count = 0;

  void search(const LeafIndex& index, Index leaf, Index k) {
    nearer.clear();
    tied.clear();
    nearer_count = tied_count = 0;
    for (Index distance = 2; nearer_count + tied_count < k; ++distance) {
      nearer.insert(nearer.end(), tied.begin(), tied.end());
      nearer_count += std::exchange(tied_count, 0);
      tied.clear();
      index.leaves_at(leaf, distance, tied);
      for (const LeafIndex::Range range : tied) {
        tied_count += std::ssize(range);
      }
    }
  }

  std::int32_t tied_cell(Index position) const {
    auto range = tied.begin();
    for (; position >= std::ssize(*range); ++range) {
      position -= std::ssize(*range);
    }
    return (*range)[position].cell;
  }
};

std::int32_t* copy_cells(std::span<const LeafIndex::Range> ranges, std::int32_t* cells) {
  for (const LeafIndex::Range range : ranges) {
    cells = std::ranges::transform(range, cells, &LeafIndex::Leaf::cell).out;
  }
  return cells;
}

/// Floyd's algorithm for a uniform sample without replacement.
void draw_tied(const Neighborhood& found, Random random, std::span<std::int32_t> drawn) {
  for (Index i = 0; i < std::ssize(drawn); ++i) {
    const Index last = found.tied_count - std::ssize(drawn) + i;
    const std::int32_t cell = found.tied_cell(random.below(static_cast<std::uint32_t>(last + 1)));
    const bool taken = std::ranges::count(drawn.first(i), cell) > 0;
    drawn[i] = taken ? found.tied_cell(last) : cell;
  }
}

void fill_row(const Neighborhood& found, const TreeNeighborOptions& options, Index cell,
              SparseMatrix& weights) {
  const Index start = weights.offsets[cell];
  const Index places = options.k - found.nearer_count;
  std::int32_t* tied = copy_cells(found.nearer, &weights.indices[start]);
  if (options.ties == TreeTies::random) {
    draw_tied(found, Random(options.seed, cell), {tied, tied + places});
    return;
  }
  copy_cells(found.tied, tied);
  std::fill_n(&weights.values[start + found.nearer_count], found.tied_count,
              static_cast<float>(places) / static_cast<float>(found.tied_count));
}

}  // namespace

SparseMatrix tree_weights(const Context& context, const Tree& tree,
                          std::span<const std::string> cell_names,
                          const TreeNeighborOptions& options) {
  const Index cells = std::ssize(cell_names);
  const std::vector<Index> leaf_of_cell = match_leaves(tree, cell_names);
  if (options.k < 1 || options.k >= cells) {
    fail_input("k is {}, but {} cells allow 1 to {} neighbours", options.k, cells, cells - 1);
  }
  const LeafIndex index(tree, leaf_of_cell);
  const auto for_each_cell = [&](const auto& use) {
    parallel_ranges(context, cells, cells_per_task, [&](Index begin, Index end, int) {
      Neighborhood found;
      for (Index cell = begin; cell < end; ++cell) {
        found.search(index, leaf_of_cell[cell], options.k);
        use(cell, found);
      }
    });
  };

  SparseMatrix weights{.cols = cells};
  weights.offsets.resize(cells + 1, options.k);
  if (options.ties == TreeTies::shared) {
    for_each_cell([&](Index cell, const Neighborhood& found) {
      weights.offsets[cell + 1] = found.nearer_count + found.tied_count;
    });
  }
  std::partial_sum(weights.offsets.begin(), weights.offsets.end(), weights.offsets.begin());
  if (weights.entries() * bytes_per_edge > context.memory_available()) {
    fail_input(
        "the tree gives {} edges, more than fit in memory; draw among tied leaves instead of "
        "sharing, lower k, or raise the memory budget",
        weights.entries());
  }

  weights.indices.resize(weights.entries());
  weights.values.assign(weights.entries(), 1);
  for_each_cell(
      [&](Index cell, const Neighborhood& found) { fill_row(found, options, cell, weights); });
  return weights;
}

}  // namespace cellwarp
