#pragma once

#include <memory>

#include "cellwarp/counts.hpp"
#include "core/parallel.hpp"

namespace cellwarp {

/// The transpose, with rising indices in each row.
SparseMatrix transpose(Workers workers, SparseView matrix);

/// Whether a copy of such counts would take at most an eighth of the free memory.
bool has_room_for(const Context& context, const CountShape& shape);

/// Counts that will be scanned many times, in blocks along `axis`. They are copied into memory if
/// there is room; otherwise this is `orient`, and `source` must outlive the result.
std::unique_ptr<CountSource> hold_counts(const Context& context, const CountSource& source,
                                         Axis axis);

}  // namespace cellwarp
