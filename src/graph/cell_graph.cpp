#include "cellwarp/cell_graph.hpp"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/parallel.hpp"
#include "graph/cell_label.hpp"
#include "graph/locality_order.hpp"

namespace cellwarp {
namespace {

constexpr Index rows_per_task = 2048;

struct Edge {
  std::int32_t node;
  float weight;
};

/// Returns the largest weight outside the diagonal.
float check_weights(const Context& context, SparseView weights,
                    std::span<const std::string> names) {
  if (weights.rows != weights.cols) {
    fail_input("the graph is {} x {}; it needs one row and one column for each cell", weights.rows,
               weights.cols);
  }
  std::vector<float> largest(context.threads(), 0);
  parallel_ranges(context, weights.rows, rows_per_task, [&](Index begin, Index end, int worker) {
    float largest_here = largest[worker];
    for (Index cell = begin; cell < end; ++cell) {
      for (Index entry = weights.offsets[cell]; entry < weights.offsets[cell + 1]; ++entry) {
        const std::int32_t other = weights.indices[entry];
        const float weight = weights.values[entry];
        if (other < 0 || other >= weights.rows) {
          fail_input("{} has neighbour {}, but the cells are numbered 0 to {}",
                     graph::cell_label(names, cell), other, weights.rows - 1);
        }
        if (!(weight >= 0) || std::isinf(weight)) {
          fail_input("the edge from {} to {} has weight {}; weights must be finite and 0 or more",
                     graph::cell_label(names, cell), graph::cell_label(names, other), weight);
        }
        if (weight > largest_here && other != cell) {
          largest_here = weight;
        }
      }
    }
    largest[worker] = largest_here;
  });
  return std::ranges::max(largest);
}

void check_memory(const Context& context, SparseView weights) {
  // Each edge is listed in both directions, and then copied; about a quarter of them are mutual.
  constexpr Index bytes_per_edge = 28;
  constexpr Index bytes_per_cell = 48;
  const Index needed = bytes_per_edge * weights.entries() + bytes_per_cell * weights.rows;
  if (needed > context.memory_available()) {
    return_freed_memory();
  }
  if (needed > context.memory_available()) {
    fail_input(
        "a graph of {} edges needs {}, more than is left of the budget; lower k or raise --memory",
        weights.entries(), format_bytes(needed));
  }
}

/// Each node's incoming edges, followed by room for its outgoing ones.
struct EdgeLists {
  Array<Index> starts;
  Array<Index> ends;
  Array<Edge> edges;
};

/// Loops get weight 0. Each list is in rising order of the node that its edges come from.
EdgeLists list_incoming(Workers workers, SparseView directed) {
  const Index nodes = directed.rows;
  const Index parts = std::min<Index>(workers.count, 8);
  const Index part_rows = ceil_div(nodes, parts);
  Matrix<Index> places(parts, nodes, 0);
  parallel_ranges(workers, nodes, part_rows, [&](Index begin, Index end, int) {
    const std::span<Index> counts = places.row(begin / part_rows);
    for (Index entry = directed.offsets[begin]; entry < directed.offsets[end]; ++entry) {
      ++counts[directed.indices[entry]];
    }
  });

  EdgeLists lists{Array<Index>(nodes), Array<Index>(nodes), Array<Edge>(2 * directed.entries())};
  Index next = 0;
  for (Index node = 0; node < nodes; ++node) {
    lists.starts[node] = next;
    for (Index part = 0; part < parts; ++part) {
      next += std::exchange(places(part, node), next);
    }
    lists.ends[node] = next;
    next += std::ssize(directed.row_indices(node));
  }

  parallel_ranges(workers, nodes, part_rows, [&](Index begin, Index end, int) {
    const std::span<Index> place = places.row(begin / part_rows);
    for (Index node = begin; node < end; ++node) {
      for (Index entry = directed.offsets[node]; entry < directed.offsets[node + 1]; ++entry) {
        const std::int32_t other = directed.indices[entry];
        lists.edges[place[other]++] = {static_cast<std::int32_t>(node),
                                       other == node ? 0 : directed.values[entry]};
      }
    }
  });
  return lists;
}

/// Turns a node's list into its row of A + A'. `pending` is all zeros before and after. Whether an
/// edge is mutual cannot be predicted, so entries are always written and then kept or not.
void add_outgoing(SparseView directed, Index node, EdgeLists& lists, std::span<float> pending) {
  const auto neighbors = directed.row_indices(node);
  const auto weights = directed.row_values(node);
  for (Index i = 0; i < std::ssize(neighbors); ++i) {
    pending[neighbors[i]] = weights[i];
  }
  pending[node] = 0;

  Edge* kept = lists.edges.data() + lists.starts[node];
  const auto keep = [&](std::int32_t other, float incoming) {
    const float weight = incoming + std::exchange(pending[other], 0.0F);
    *kept = {other, weight};
    kept += weight > 0 ? 1 : 0;
  };
  for (Index i = lists.starts[node]; i < lists.ends[node]; ++i) {
    keep(lists.edges[i].node, lists.edges[i].weight);
  }
  for (const std::int32_t other : neighbors) {
    keep(other, 0);
  }
  lists.ends[node] = kept - lists.edges.data();
}

EdgeLists symmetric_lists(const Context& context, SparseView directed,
                          std::span<const std::int32_t> cell_of_node,
                          std::span<const std::string> names) {
  EdgeLists lists = list_incoming(context, directed);
  std::vector<Array<float>> pending(context.threads());
  parallel_ranges(context, directed.rows, rows_per_task, [&](Index begin, Index end, int worker) {
    pending[worker].resize(directed.rows, 0);
    for (Index node = begin; node < end; ++node) {
      const std::span incoming(lists.edges.data() + lists.starts[node],
                               lists.edges.data() + lists.ends[node]);
      const auto repeat = std::ranges::adjacent_find(incoming, {}, &Edge::node);
      if (repeat != incoming.end()) {
        fail_input("{} lists {} twice as a neighbour; list each neighbour once",
                   graph::cell_label(names, cell_of_node[repeat->node]),
                   graph::cell_label(names, cell_of_node[node]));
      }
      add_outgoing(directed, node, lists, pending[worker]);
    }
  });
  return lists;
}

}  // namespace

CellGraph::CellGraph(const Context& context, SparseView weights,
                     std::span<const std::string> cell_names) {
  const float largest = check_weights(context, weights, cell_names);
  if (largest == 0) {
    fail_input("the graph has no edges between different cells");
  }
  check_memory(context, weights);
  cell_of_node_ = graph::locality_order(weights);
  node_of_cell_ = graph::inverse_order(cell_of_node_);
  const EdgeLists lists = symmetric_lists(context, graph::reorder(context, weights, cell_of_node_),
                                          cell_of_node_, cell_names);

  weights_.cols = weights.rows;
  for (Index node = 0; node < weights.rows; ++node) {
    weights_.offsets.push_back(weights_.entries() + lists.ends[node] - lists.starts[node]);
  }
  weights_.indices.resize(weights_.entries());
  weights_.values.resize(weights_.entries());
  degrees_.resize(weights.rows);

  // A power of two rounds nothing, and keeps sums of any user's weights within float32.
  const double scale = std::ldexp(1.0, -std::ilogb(largest));
  parallel_ranges(context, weights.rows, rows_per_task, [&](Index begin, Index end, int) {
    for (Index node = begin; node < end; ++node) {
      const Edge* edges = lists.edges.data() + lists.starts[node];
      const Index first = weights_.offsets[node];
      const Index count = weights_.offsets[node + 1] - first;
      double degree = 0;
#pragma omp simd reduction(+ : degree)
      for (Index i = 0; i < count; ++i) {
        const double weight = edges[i].weight * scale;
        weights_.indices[first + i] = edges[i].node;
        weights_.values[first + i] = static_cast<float>(weight);
        degree += weight;
      }
      degrees_[node] = degree;
    }
  });
}

}  // namespace cellwarp
