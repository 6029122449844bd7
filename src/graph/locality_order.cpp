#include "graph/locality_order.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <vector>

namespace cellwarp::graph {
namespace {

/// A sample of this many neighbours tells a node's cluster as well as all of them.
constexpr Index sampled_neighbors = 14;
constexpr Index rows_ahead = 4;
constexpr Index entries_per_line = 16;

template <class T>
void prefetch(std::span<const T> values) {
  for (Index i = 0; i < std::ssize(values); i += entries_per_line) {
    __builtin_prefetch(values.data() + i);
  }
}

/// The nodes next to the placed ones. Queue q holds those with 2^q votes from placed neighbours.
class Frontier {
 public:
  explicit Frontier(SparseView graph)
      : graph_(graph),
        step_(std::max<Index>(1, graph.entries() / (sampled_neighbors * graph.rows))),
        votes_(graph.rows, 0) {}

  /// The longest-waiting node of the highest queue, or else the first node not yet placed.
  std::int32_t next() {
    for (auto queue = queues_.rbegin(); queue != queues_.rend(); ++queue) {
      if (const auto node = pop(*queue)) {
        return *node;
      }
    }
    while (is_placed(first_unplaced_)) {
      ++first_unplaced_;
    }
    return first_unplaced_;
  }

  void place(std::int32_t node) {
    votes_[node] = placed;
    const auto neighbors = graph_.row_indices(node);
    promoted_.resize(std::max(promoted_.size(), neighbors.size()));
    Index promotions = 0;
    for (Index entry = node % step_; entry < std::ssize(neighbors); entry += step_) {
      const std::uint32_t before = votes_[neighbors[entry]]++;
      // Without a branch, which could not be predicted.
      promoted_[promotions] = neighbors[entry];
      promotions += (before & (before + 1)) == 0 ? 1 : 0;
    }
    for (const std::int32_t neighbor : std::span(promoted_).first(promotions)) {
      const std::size_t level = std::bit_width(votes_[neighbor]) - 1;
      if (level < queues_.size()) {
        queues_[level].nodes.push_back(neighbor);
      }
    }
  }

 private:
  static constexpr std::uint32_t placed = 1U << 31;

  struct Queue {
    std::vector<std::int32_t> nodes;
    Index head = 0;
  };

  bool is_placed(std::int32_t node) const { return votes_[node] >= placed; }

  std::optional<std::int32_t> pop(Queue& queue) const {
    while (queue.head < std::ssize(queue.nodes)) {
      const std::int32_t node = queue.nodes[queue.head++];
      if (!is_placed(node)) {
        if (queue.head < std::ssize(queue.nodes)) {
          prefetch(graph_.row_indices(queue.nodes[queue.head]));
        }
        return node;
      }
    }
    return std::nullopt;
  }

  SparseView graph_;
  Index step_;
  std::vector<std::uint32_t> votes_;
  std::array<Queue, 3> queues_;
  std::vector<std::int32_t> promoted_;
  std::int32_t first_unplaced_ = 0;
};

}  // namespace

Array<std::int32_t> locality_order(SparseView graph) {
  Array<std::int32_t> order(graph.rows);
  if (graph.rows > 0) {
    Frontier frontier(graph);
    for (std::int32_t& node : order) {
      node = frontier.next();
      frontier.place(node);
    }
  }
  return order;
}

Array<std::int32_t> inverse_order(std::span<const std::int32_t> order) {
  Array<std::int32_t> positions(order.size());
  for (std::int32_t position = 0; position < std::ssize(order); ++position) {
    positions[order[position]] = position;
  }
  return positions;
}

SparseMatrix reorder(Workers workers, SparseView graph, std::span<const std::int32_t> order) {
  const Array<std::int32_t> positions = inverse_order(order);
  SparseMatrix result{.cols = graph.cols};
  result.offsets.reserve(graph.rows + 1);
  for (const std::int32_t node : order) {
    result.offsets.push_back(result.entries() + std::ssize(graph.row_indices(node)));
  }
  result.indices.resize(result.entries());
  result.values.resize(result.entries());

  constexpr Index rows_per_task = 4096;
  parallel_ranges(workers, graph.rows, rows_per_task, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      const std::int32_t upcoming = order[std::min(row + rows_ahead, end - 1)];
      prefetch(graph.row_indices(upcoming));
      prefetch(graph.row_values(upcoming));
      const Index offset = result.offsets[row];
      std::ranges::transform(graph.row_indices(order[row]), result.indices.begin() + offset,
                             [&](std::int32_t neighbor) { return positions[neighbor]; });
      std::ranges::copy(graph.row_values(order[row]), result.values.begin() + offset);
    }
  });
  return result;
}

}  // namespace cellwarp::graph
