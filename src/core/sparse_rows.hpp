#pragma once

// Steps shared by the sources of counts.

#include <algorithm>
#include <optional>
#include <vector>

#include "cellwarp/counts.hpp"
#include "core/parallel.hpp"

namespace cellwarp {

/// Enough entries to be worth a task, and few enough to stay in a core's cache.
constexpr Index entries_per_task = Index{1} << 16;

/// A block size for scans that have no needs of their own.
Index default_block_entries(const Context& context);

inline CountShape make_shape(Axis axis, Index rows, Index cols, Index entries) {
  return axis == Axis::cells ? CountShape{rows, cols, entries, axis}
                             : CountShape{cols, rows, entries, axis};
}

inline Axis other_axis(Axis axis) {
  return axis == Axis::cells ? Axis::features : Axis::cells;
}

/// The end of the longest range of rows from `first` with at most `max_entries` entries. The
/// range has at least one row, and ends at `last` at the latest.
inline Index block_end(const Index* offsets, Index first, Index last, Index max_entries) {
  const Index limit = offsets[first] + std::min(max_entries, offsets[last] - offsets[first]);
  const Index* beyond = std::upper_bound(offsets + first + 1, offsets + last + 1, limit);
  return std::max(first + 1, beyond - offsets - 1);
}

/// Calls `body(begin, end, worker)` in parallel on ranges of rows of about `grain` entries.
template <class Body>
void parallel_rows(Workers workers, const Index* offsets, Index rows, Index grain,
                   const Body& body) {
  std::vector<Index> bounds{0};
  while (bounds.back() < rows) {
    bounds.push_back(block_end(offsets, bounds.back(), rows, grain));
  }
  parallel_for(workers, std::ssize(bounds) - 1,
               [&](Index task, int worker) { body(bounds[task], bounds[task + 1], worker); });
}

/// Sets the offsets of `block` to those of rows `first` to `last`, and makes room for their
/// entries.
void shape_block(SparseMatrix& block, const Index* offsets, Index first, Index last);

/// Sets `matrix` to have room for `entries`, without copying the old ones when it grows.
void make_room(SparseMatrix& matrix, Index entries);

/// Whether the rows are as CountBlock describes, with every index inside the matrix.
bool is_canonical(Workers workers, SparseView matrix);

struct StrayIndex {
  Index row;
  Index index;
};

/// As `canonicalize`, but an index outside the matrix is returned, for the caller to report.
std::optional<StrayIndex> try_canonicalize(Workers workers, SparseMatrix& matrix);

}  // namespace cellwarp
