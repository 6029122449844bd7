#include "walk/label_tree.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "core/text.hpp"
#include "walk/limits.hpp"

namespace cellwarp::walking {
namespace {

constexpr NodeId unused = -1;

/// For each node of the tree, the leaf of `nodes` that it is, or `unused`.
std::vector<NodeId> match_leaves(const Tree& tree, const LabelNodes& nodes, Index set,
                                 const LabelSet& sources, const LeftOutLog& left_out) {
  const std::vector<Index> leaves = tree.leaves();
  std::vector<std::string> leaf_names;
  for (const Index leaf : leaves) {
    leaf_names.push_back(tree.name(leaf));
  }
  if (const auto repeat = find_repeat(leaf_names)) {
    fail_input("{} has two leaves named {}; give each cell type one", sources.tree_source,
               in_quotes(leaf_names[*repeat]));
  }

  std::vector<NodeId> matches(tree.size(), unused);
  std::vector<std::string> missing;
  for (NodeId label = 0; label < nodes.leaves; ++label) {
    if (nodes.sets[label] == set) {
      const std::optional<Index> leaf = find_name(leaf_names, nodes.names[label]);
      if (leaf && matches[leaves[*leaf]] == unused) {
        matches[leaves[*leaf]] = label;
      } else {
        missing.push_back(nodes.names[label]);
      }
    }
  }
  std::vector<std::string> bare;
  for (const Index leaf : leaves) {
    if (matches[leaf] == unused) {
      bare.push_back(tree.name(leaf));
    }
  }
  if (bare.size() == leaves.size()) {
    fail_input(
        "no leaf of {} is a label of {}: the leaves are {}, the labels {}. "
        "Name the cell types alike in both",
        sources.tree_source, sources.markers_source, list_some(leaf_names, 5),
        list_some(missing, 5));
  }
  left_out.add("labels_not_in_tree", "labels that are no leaf of the tree, and stand beside it",
               missing);
  left_out.add("leaves_without_label", "leaves without a usable label, cut from the tree", bare);
  return matches;
}

/// Appends the tree's inner nodes. One without a name of its own is called "FIRST..LAST", after
/// the leaves at its ends.
void add_inner_nodes(const Tree& tree, std::vector<NodeId> ids, Index set, LabelNodes& nodes) {
  std::multiset<std::string> given_names;
  for (Index node = 0; node < tree.size(); ++node) {
    given_names.insert(tree.name(node));
  }
  std::vector<std::pair<NodeId, NodeId>> ends(tree.size());
  for (Index node = tree.size() - 1; node >= 0; --node) {
    ends[node] = {ids[node], ids[node]};
    for (const Index child : tree.children(node)) {
      if (ids[child] != unused) {
        ids[node] = nodes.size();
        nodes.parents[ids[child]] = ids[node];
        ends[node] = {ends[node].first == unused ? ends[child].first : ends[node].first,
                      ends[child].second};
      }
    }
    if (ids[node] == nodes.size()) {
      const std::string& name = tree.name(node);
      const bool is_named = !name.empty() && given_names.count(name) == 1;
      nodes.names.push_back(
          is_named ? name : nodes.names[ends[node].first] + ".." + nodes.names[ends[node].second]);
      nodes.parents.push_back(LabelNodes::no_parent);
      nodes.sets.push_back(set);
    }
  }
}

void make_names_unique(std::span<const LabelSet> sets, LabelNodes& nodes) {
  std::set<std::string> taken = {std::string(nodes.name_of(broad_label)),
                                 std::string(nodes.name_of(no_label))};
  for (NodeId node = 0; node < nodes.size(); ++node) {
    while (!taken.insert(nodes.names[node]).second) {
      nodes.names[node] = sets[nodes.sets[node]].name + ":" + nodes.names[node];
    }
  }
}

}  // namespace

std::vector<double> LabelLayout::leaf_weights(std::span<const double> set_weights) const {
  std::vector<double> weights;
  for (NodeId leaf = 0; leaf < nodes.leaves; ++leaf) {
    weights.push_back(set_weights[nodes.sets[leaf]]);
  }
  return weights;
}

LabelLayout arrange_labels(const MarkerWeights& markers, std::span<const Index> columns,
                           std::span<const LabelSet> sets,
                           std::span<const std::optional<Tree>> trees, const LeftOutLog& left_out) {
  LabelLayout layout{.columns = {columns.begin(), columns.end()}};
  LabelNodes& nodes = layout.nodes;
  for (const Index column : columns) {
    nodes.names.push_back(markers.labels[column]);
    nodes.parents.push_back(LabelNodes::no_parent);
    nodes.sets.push_back(markers.sets[column]);
  }
  nodes.leaves = nodes.size();
  for (Index set = 0; set < std::ssize(trees); ++set) {
    if (trees[set]) {
      add_inner_nodes(*trees[set], match_leaves(*trees[set], nodes, set, sets[set], left_out), set,
                      nodes);
    }
  }
  make_names_unique(sets, nodes);
  return layout;
}

Tree cluster_labels(const MarkerWeights& markers, const LabelLayout& layout, Index set,
                    const Matrix<double>& influence) {
  std::vector<NodeId> leaves;
  for (NodeId leaf = 0; leaf < layout.nodes.leaves; ++leaf) {
    if (layout.nodes.sets[leaf] == set) {
      leaves.push_back(leaf);
    }
  }
  const Index count = std::ssize(leaves);
  Matrix<double> distances(count, count, 0);
  for (Index i = 0; i < distances.size(); ++i) {
    for (const NodeId to : leaves) {
      const double difference = influence(leaves[i / count], to) - influence(leaves[i % count], to);
      distances.values()[i] += difference * difference;
    }
  }

  // Merges take the numbers from count - 2 down to the root's 0, so parents come first.
  std::vector<Index> parents(2 * count - 1, Tree::no_parent);
  std::vector<std::string> names(parents.size());
  std::vector<Index> node_of(count);
  std::vector<Index> active(count);
  for (Index i = 0; i < count; ++i) {
    active[i] = i;
    node_of[i] = count - 1 + i;
    names[node_of[i]] = markers.labels[layout.columns[leaves[i]]];
  }
  for (Index merge = count - 2; merge >= 0; --merge) {
    std::pair closest(active[0], active[1]);
    for (auto first = active.begin(); first != active.end(); ++first) {
      for (auto second = first + 1; second != active.end(); ++second) {
        if (distances(*first, *second) < distances(closest.first, closest.second)) {
          closest = {*first, *second};
        }
      }
    }
    const auto [kept, absorbed] = closest;
    parents[node_of[kept]] = parents[node_of[absorbed]] = merge;
    node_of[kept] = merge;
    std::erase(active, absorbed);
    for (const Index other : active) {
      distances(kept, other) = distances(other, kept) =
          std::max(distances(kept, other), distances(absorbed, other));
    }
  }
  return {parents, names};
}

}  // namespace cellwarp::walking
