#pragma once

#include <memory>
#include <optional>

#include "cellwarp/counts.hpp"
#include "core/parallel.hpp"

namespace cellwarp {

/// Implemented by a source that may be reading a caller's arrays.
class BorrowedCounts {
 public:
  virtual ~BorrowedCounts() = default;
  /// The whole matrix, if it lies in memory in the form of blocks.
  virtual std::optional<SparseView> in_place(const Context& context) const = 0;
};

/// The transpose, with rising indices in each row.
SparseMatrix transpose(Workers workers, SparseView matrix);

/// Whether a copy of such counts would take at most an eighth of the free memory.
bool has_room_for(const Context& context, const CountShape& shape);

/// Counts that will be scanned many times, in blocks along `axis`. They are copied into memory if
/// there is room and they are not there already; otherwise `source` must outlive the result.
std::unique_ptr<CountSource> hold_counts(const Context& context, const CountSource& source,
                                         Axis axis);

}  // namespace cellwarp
