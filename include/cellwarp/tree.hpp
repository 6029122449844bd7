#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/matrix.hpp"

namespace cellwarp {

/// A rooted tree of cell types or of cells. Node 0 is the root and every parent comes before its
/// children, so a loop over node numbers walks down the tree and the reverse loop walks up.
class Tree {
 public:
  static constexpr Index no_parent = -1;

  /// `branch_lengths` may be empty. Throws InputError unless the nodes are ordered as above.
  Tree(std::vector<Index> parents, std::vector<std::string> names,
       std::vector<double> branch_lengths = {});

  Index size() const { return std::ssize(parents_); }
  Index parent(Index node) const { return parents_[node]; }
  std::span<const Index> children(Index node) const;
  bool is_leaf(Index node) const { return children(node).empty(); }
  /// In increasing order, which for a Newick tree is the order of the file.
  std::vector<Index> leaves() const;

  /// Empty for an unnamed node. Names may repeat, since inner labels are often support values.
  const std::string& name(Index node) const { return names_[node]; }
  /// Length of the branch to the parent; NaN if none was given.
  double branch_length(Index node) const { return branch_lengths_[node]; }

 private:
  std::vector<Index> parents_;
  std::vector<std::string> names_;
  std::vector<double> branch_lengths_;
  std::vector<Index> child_offsets_;
  std::vector<Index> children_;
};

/// Parses one Newick tree of any depth, numbering nodes in preorder. Underscores are kept.
/// `source` names the text in error messages.
Tree parse_newick(std::string_view text, std::string_view source = "Newick text");

Tree read_newick(const std::filesystem::path& path);

/// The text that `parse_newick` reads back as `tree`.
std::string to_newick(const Tree& tree);

}  // namespace cellwarp
