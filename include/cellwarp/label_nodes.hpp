#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp {

/// A position in `LabelNodes`, or one of the two values below.
using NodeId = std::int32_t;
/// Scored, but specific to no node.
inline constexpr NodeId broad_label = -1;
/// Not scored.
inline constexpr NodeId no_label = -2;

/// The cell types of one or more trees or flat lists. The leaves come first, and every node comes
/// before its parent.
struct LabelNodes {
  static constexpr NodeId no_parent = -1;

  std::vector<std::string> names;
  std::vector<NodeId> parents;
  /// The label set of each node.
  std::vector<Index> sets;
  NodeId leaves = 0;

  NodeId size() const { return static_cast<NodeId>(names.size()); }
  bool has_tree() const { return size() > leaves; }
  bool is_root(NodeId node) const { return node >= leaves && parents[node] == no_parent; }

  /// Whether `node` is `ancestor` or lies under it.
  bool is_under(NodeId node, NodeId ancestor) const {
    while (node != no_parent && node < ancestor) {
      node = parents[node];
    }
    return node == ancestor;
  }
  bool related(NodeId a, NodeId b) const { return is_under(a, b) || is_under(b, a); }

  /// Whether two of `labels` belong to one set, and neither lies under the other.
  bool any_unrelated(std::span<const NodeId> labels) const;

  /// Gives each inner node the sum of its leaves' values.
  template <class T>
  void sum_up(std::span<T> values) const {
    for (NodeId node = leaves; node < size(); ++node) {
      values[node] = 0;
    }
    for (NodeId node = 0; node < size(); ++node) {
      if (parents[node] != no_parent) {
        values[parents[node]] += values[node];
      }
    }
  }

  /// The node's name, "Broad" or "NA".
  std::string_view name_of(NodeId label) const;
};

}  // namespace cellwarp
