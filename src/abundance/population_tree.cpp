#include "cellwarp/population_tree.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp {
namespace {

constexpr Index max_nodes = 100'000;

/// A number that labels several inner nodes is a support value, and no name.
std::vector<std::string> node_names(const Tree& tree) {
  std::unordered_map<std::string_view, Index> uses;
  for (Index node = 1; node < tree.size(); ++node) {
    uses[tree.name(node)] += tree.children(node).size() > 1 ? 1 : 0;
  }
  std::vector<Index> first_leaf(tree.size());
  std::vector<Index> last_leaf(tree.size());
  std::vector<std::string> names(tree.size());
  for (Index node = tree.size() - 1; node > 0; --node) {
    const std::span<const Index> children = tree.children(node);
    first_leaf[node] = children.empty() ? node : first_leaf[children.front()];
    last_leaf[node] = children.empty() ? node : last_leaf[children.back()];
    names[node] = tree.name(node);
    if (names[node].empty() && children.empty()) {
      fail_input("a leaf of the tree has no name; name every population");
    }
    const bool is_support =
        children.size() > 1 && uses[names[node]] > 1 && parse_double(names[node]);
    if (names[node].empty() || is_support) {
      names[node] = names[first_leaf[node]] + ".." + names[last_leaf[node]];
    }
  }
  names[0] = "root";
  return names;
}

}  // namespace

PopulationTree::PopulationTree(const Tree& tree) {
  if (tree.size() < 2) {
    fail_input("the tree holds no populations");
  }
  const std::vector<std::string> names = node_names(tree);
  nodes_.push_back({.name = names[0]});
  level_starts_ = {0, 1};

  // The nodes of `tree` that make up the last level so far.
  std::vector<Index> sources = {0};
  const auto is_leaf = [&](Index node) { return tree.is_leaf(node); };
  for (Index level = 1; !std::ranges::all_of(sources, is_leaf); ++level) {
    std::vector<std::pair<Index, Index>> sources_and_parents;
    Index parent = level_starts_[level - 1];
    for (const Index source : sources) {
      if (tree.is_leaf(source)) {
        sources_and_parents.emplace_back(source, parent);
      }
      for (const Index child : tree.children(source)) {
        sources_and_parents.emplace_back(child, parent);
      }
      ++parent;
    }
    std::ranges::sort(sources_and_parents);
    sources.clear();
    for (const auto& [source, above] : sources_and_parents) {
      sources.push_back(source);
      nodes_.push_back({.name = names[source], .parent = above, .level = level});
    }
    level_starts_.push_back(size());
    if (size() > max_nodes) {
      fail_input("the tree has over {} nodes once its branches are equally long; use fewer levels",
                 max_nodes);
    }
  }

  child_counts_.assign(size(), 0);
  for (Index node = 1; node < size(); ++node) {
    ++child_counts_[nodes_[node].parent];
  }
  require_unique_names();
}

void PopulationTree::require_unique_names() const {
  for (Index level = 1; level <= levels(); ++level) {
    std::unordered_map<std::string_view, Index> parents;
    for (Index node = level_start(level); node < level_start(level + 1); ++node) {
      const auto [first, is_new] = parents.emplace(nodes_[node].name, nodes_[node].parent);
      if (!is_new) {
        fail_input("{} is in the tree twice, with the parents {} and {}; keep one, or rename one",
                   in_quotes(nodes_[node].name), in_quotes(nodes_[first->second].name),
                   in_quotes(nodes_[nodes_[node].parent].name));
      }
    }
  }
}

PopulationTree PopulationTree::flat(std::span<const std::string> populations) {
  std::vector<Index> parents(populations.size() + 1, 0);
  parents[0] = Tree::no_parent;
  std::vector<std::string> names = {""};
  names.insert(names.end(), populations.begin(), populations.end());
  return PopulationTree(Tree(std::move(parents), std::move(names)));
}

std::vector<std::string> PopulationTree::leaf_names() const {
  std::vector<std::string> names;
  for (Index node = leaf_node(0); node < size(); ++node) {
    names.push_back(nodes_[node].name);
  }
  return names;
}

std::vector<Index> PopulationTree::find_leaves(std::span<const std::string> populations) const {
  const std::vector<std::string> names = leaf_names();
  std::unordered_map<std::string_view, Index> leaf_by_name;
  for (const std::string& name : names) {
    leaf_by_name.emplace(name, std::ssize(leaf_by_name));
  }
  std::vector<Index> leaves;
  std::vector<std::string> absent;
  for (const std::string& population : populations) {
    const auto exact = leaf_by_name.find(population);
    // Newick writes a space as an underscore.
    const std::optional<Index> leaf =
        exact != leaf_by_name.end() ? exact->second : find_name(names, population);
    if (leaf) {
      leaves.push_back(*leaf);
    } else {
      absent.push_back(population);
    }
  }
  if (!absent.empty()) {
    fail_input("the tree has no leaf for population {}; add it to the tree, whose leaves are {}",
               list_some(absent), list_some(names));
  }
  return leaves;
}

}  // namespace cellwarp
