#include "cellwarp/tree.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "cellwarp/errors.hpp"

namespace cellwarp {

Tree::Tree(std::vector<Index> parents, std::vector<std::string> names,
           std::vector<double> branch_lengths)
    : parents_(std::move(parents)),
      names_(std::move(names)),
      branch_lengths_(std::move(branch_lengths)) {
  if (branch_lengths_.empty()) {
    branch_lengths_.assign(parents_.size(), std::nan(""));
  }
  if (names_.size() != parents_.size() || branch_lengths_.size() != parents_.size()) {
    throw InputError("a tree needs one name and one branch length for each node");
  }
  if (parents_.empty() || parents_[0] != no_parent) {
    throw InputError("the first node of a tree must be its root");
  }

  child_offsets_.assign(parents_.size() + 1, 0);
  for (Index node = 1; node < size(); ++node) {
    if (parent(node) < 0 || parent(node) >= node) {
      throw InputError(fmt::format("tree node {} has parent {}, which does not come before it",
                                   node, parent(node)));
    }
    ++child_offsets_[parent(node) + 1];
  }
  std::partial_sum(child_offsets_.begin(), child_offsets_.end(), child_offsets_.begin());

  children_.resize(parents_.size() - 1);
  std::vector<Index> next_slot = child_offsets_;
  for (Index node = 1; node < size(); ++node) {
    children_[next_slot[parent(node)]++] = node;
  }
}

std::span<const Index> Tree::children(Index node) const {
  return {children_.data() + child_offsets_[node], children_.data() + child_offsets_[node + 1]};
}

std::vector<Index> Tree::leaves() const {
  std::vector<Index> leaves;
  for (Index node = 0; node < size(); ++node) {
    if (is_leaf(node)) {
      leaves.push_back(node);
    }
  }
  return leaves;
}

}  // namespace cellwarp
