#pragma once

#include <span>
#include <string>
#include <vector>

#include "cellwarp/array.hpp"
#include "cellwarp/tree.hpp"

namespace cellwarp {

/// A tree whose leaves, the populations, all lie on its last level. Node 0 is the root, and nodes
/// are numbered level by level, so the leaves come last.
class PopulationTree {
 public:
  struct Node {
    std::string name;
    Index parent = Tree::no_parent;
    Index level = 0;
  };

  /// Lengthens each short branch by repeating its leaf. An inner node without a name of its own is
  /// named after its first and last leaf. Throws InputError if a leaf has no name, or if a name
  /// repeats within a level.
  explicit PopulationTree(const Tree& tree);
  /// One level.
  static PopulationTree flat(std::span<const std::string> populations);

  Index size() const { return std::ssize(nodes_); }
  const Node& operator[](Index node) const { return nodes_[node]; }
  Index levels() const { return nodes_.back().level; }
  /// The first node of a level; for `levels() + 1`, the size.
  Index level_start(Index level) const { return level_starts_[level]; }
  bool is_only_child(Index node) const { return child_counts_[nodes_[node].parent] == 1; }

  Index leaves() const { return size() - leaf_node(0); }
  Index leaf_node(Index leaf) const { return level_start(levels()) + leaf; }
  std::vector<std::string> leaf_names() const;
  /// The leaf of each name. Throws InputError for a name that is no leaf's.
  std::vector<Index> find_leaves(std::span<const std::string> populations) const;

  /// Given a value for each leaf at the end of `values`, fills in each inner node's sum.
  template <class Values>
  void sum_upwards(Values&& values) const {
    for (Index node = 0; node < leaf_node(0); ++node) {
      values[node] = 0;
    }
    for (Index node = size() - 1; node > 0; --node) {
      values[nodes_[node].parent] += values[node];
    }
  }

 private:
  void require_unique_names() const;

  std::vector<Node> nodes_;
  std::vector<Index> level_starts_;
  std::vector<Index> child_counts_;
};

}  // namespace cellwarp
