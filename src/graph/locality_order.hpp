#pragma once

#include <cstdint>
#include <span>

#include "cellwarp/matrix.hpp"
#include "core/parallel.hpp"

namespace cellwarp::graph {

/// An order of a graph's nodes in which neighbours lie close together, so that a product with the
/// graph finds its operands in cache. Element i is the node to put at position i.
///
/// The order grows by taking a node with many neighbours already placed. Unlike a breadth-first
/// search, that finishes one cluster before a stray edge leads into the next. Values are not read,
/// and the graph need not be symmetric.
Array<std::int32_t> locality_order(SparseView graph);

/// The position of each node in `order`.
Array<std::int32_t> inverse_order(std::span<const std::int32_t> order);

/// The graph with node `order[i]` renamed to i. Each row keeps the sequence of its entries, so its
/// indices no longer rise, and a product gives the same bits as before.
SparseMatrix reorder(Workers workers, SparseView graph, std::span<const std::int32_t> order);

}  // namespace cellwarp::graph
