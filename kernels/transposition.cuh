#pragma once

#include "backend/transposition.hpp"
#include "kernels/warp.cuh"

// Rows are taken in strips of 32, and each column of a strip gets a word with a bit for each row
// that has an entry there. An entry's place in the transpose is then its strip's start plus the
// bits below its own, so all entries move at once and still end up in order.

namespace cellwarp::gpu {
namespace {

constexpr Index strip_rows = 32;

/// Strips x columns.
struct StripTable {
  DeviceMatrix<unsigned> marks;
  DeviceMatrix<Index> starts;
};

/// One thread for each entry.
__global__ void count_entries(DeviceSpan<const std::int32_t> columns,
                              DeviceSpan<std::int32_t> counts) {
  if (grid_thread_index() < columns.size()) {
    atomicAdd(&counts[columns[grid_thread_index()]], 1);
  }
}

/// A block for each row. The marks start as zeros.
__global__ void mark_entries(DeviceSparse rows, StripTable table) {
  const Index row = blockIdx.x;
  unsigned* marks = table.marks.row(row / strip_rows);
  const Index end = rows.offsets[row + 1];
  for (Index entry = rows.offsets[row] + threadIdx.x; entry < end; entry += blockDim.x) {
    atomicOr(&marks[rows.indices[entry]], 1U << row % strip_rows);
  }
}

/// One thread for each column.
__global__ void find_strip_starts(StripTable table, DeviceSpan<Index> cursors) {
  const Index col = grid_thread_index();
  if (col >= cursors.size()) {
    return;
  }
  Index next = cursors[col];
#pragma unroll 8
  for (Index strip = 0; strip < table.marks.rows(); ++strip) {
    table.starts(strip, col) = next;
    next += __popc(__ldg(&table.marks(strip, col)));
  }
  cursors[col] = next;
}

/// A block for each row. Blocks that run together write next to each other, and the L2 cache joins
/// their writes.
__global__ void move_entries(DeviceSparse rows, Index first_row, StripTable table,
                             GrowingRows transposed) {
  const Index row = blockIdx.x;
  const Index strip = row / strip_rows;
  const unsigned rows_before = (1U << row % strip_rows) - 1;
  const Index end = rows.offsets[row + 1];
  for (Index entry = rows.offsets[row] + threadIdx.x; entry < end; entry += blockDim.x) {
    const std::int32_t col = rows.indices[entry];
    const float value = rows.values[entry];
    const Index place = table.starts(strip, col) + __popc(table.marks(strip, col) & rows_before);
    transposed.indices[place] = static_cast<std::int32_t>(first_row + row);
    transposed.values[place] = value;
  }
}

}  // namespace
}  // namespace cellwarp::gpu
