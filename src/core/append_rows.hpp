#pragma once

#include <algorithm>

#include "core/sparse_rows.hpp"

namespace cellwarp {

/// Copies `rows` to the end of `matrix`, on all threads.
inline void append_rows(Workers workers, SparseMatrix& matrix, SparseView rows) {
  const Index start = matrix.entries();
  for (Index row = 0; row < rows.rows; ++row) {
    matrix.offsets.push_back(start + rows.offsets[row + 1] - rows.offsets[0]);
  }
  matrix.indices.resize(matrix.entries());
  matrix.values.resize(matrix.entries());
  parallel_ranges(workers, rows.entries(), entries_per_task, [&](Index begin, Index end, int) {
    const Index from = rows.offsets[0] + begin;
    std::copy_n(rows.indices + from, end - begin, matrix.indices.data() + start + begin);
    std::copy_n(rows.values + from, end - begin, matrix.values.data() + start + begin);
  });
}

}  // namespace cellwarp
