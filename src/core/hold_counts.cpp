#include "core/hold_counts.hpp"

#include <algorithm>
#include <utility>

namespace cellwarp {
namespace {

/// A cache line beyond a column's last write, which the hardware cannot foresee among thousands.
constexpr Index entries_ahead = 16;

/// Writes rows `begin` to `end` at the `places` of their columns, and moves those on.
void scatter_rows(SparseView matrix, Index begin, Index end, Index* places, SparseMatrix& result) {
  std::int32_t* indices = result.indices.data();
  float* values = result.values.data();
  for (Index row = begin; row < end; ++row) {
    const Index stop = matrix.offsets[row + 1];
    for (Index entry = matrix.offsets[row]; entry < stop; ++entry) {
      const Index place = places[matrix.indices[entry]]++;
      __builtin_prefetch(indices + place + entries_ahead);
      __builtin_prefetch(values + place + entries_ahead);
      indices[place] = static_cast<std::int32_t>(row);
      values[place] = matrix.values[entry];
    }
  }
}

}  // namespace

SparseMatrix transpose(Workers workers, SparseView matrix) {
  const Index part_rows = std::max<Index>(1, ceil_div(matrix.rows, workers.count));
  Matrix<Index> places(ceil_div(matrix.rows, part_rows), matrix.cols, 0);
  parallel_ranges(workers, matrix.rows, part_rows, [&](Index begin, Index end, int) {
    const std::span<Index> counts = places.row(begin / part_rows);
    const Index stop = matrix.offsets[end];
    for (Index entry = matrix.offsets[begin]; entry < stop; ++entry) {
      ++counts[matrix.indices[entry]];
    }
  });

  SparseMatrix result{.cols = matrix.rows};
  for (Index col = 0; col < matrix.cols; ++col) {
    Index next = result.entries();
    for (Index part = 0; part < places.rows(); ++part) {
      next += std::exchange(places(part, col), next);
    }
    result.offsets.push_back(next);
  }
  result.indices.resize(result.entries());
  result.values.resize(result.entries());
  parallel_ranges(workers, matrix.rows, part_rows, [&](Index begin, Index end, int) {
    scatter_rows(matrix, begin, end, places.row(begin / part_rows).data(), result);
  });
  return result;
}

bool has_room_for(const Context& context, const CountShape& shape) {
  constexpr Index entry_bytes = sizeof(std::int32_t) + sizeof(float);
  return shape.entries * entry_bytes <= context.memory_available() / 8;
}

std::unique_ptr<CountSource> hold_counts(const Context& context, const CountSource& source,
                                         Axis axis) {
  const CountShape shape = source.shape();
  const auto* borrowed = dynamic_cast<const BorrowedCounts*>(&source);
  if (borrowed != nullptr && shape.axis == axis) {
    if (const std::optional<SparseView> matrix = borrowed->in_place(context)) {
      return std::make_unique<MemoryCounts>(*matrix, axis);
    }
  }
  if (!has_room_for(context, shape)) {
    return orient(context, source, axis);
  }
  if (shape.axis == axis || dynamic_cast<const MemoryCounts*>(&source) == nullptr) {
    return std::make_unique<MemoryCounts>(load_counts(context, source, axis), axis);
  }
  // Counts in memory come as one block, which needs no runs to be joined.
  SparseMatrix transposed = transpose(context, {.cols = shape.cols()});
  source.scan(context, shape.entries,
              [&](const CountBlock& whole) { transposed = transpose(context, whole.matrix); });
  return std::make_unique<MemoryCounts>(std::move(transposed), axis);
}

}  // namespace cellwarp
