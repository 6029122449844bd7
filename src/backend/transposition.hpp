#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"

namespace cellwarp {

/// The rows of a transpose that is being filled.
struct GrowingRows {
  /// Where each row's next entry goes.
  DeviceSpan<Index> cursors;
  DeviceSpan<std::int32_t> indices;
  DeviceSpan<float> values;
};

/// Transposes a sparse matrix that comes as blocks of rows, in two passes over them. Only a back
/// end with memory of its own has this family; in the host's memory, `orient` does the job.
class TranspositionPrimitives : public Primitives {
 public:
  /// Adds the number of entries in each column of `block` to `counts`.
  virtual void count_columns(const DeviceSparse& block, DeviceSpan<std::int32_t> counts) = 0;

  /// Appends each column of `block` to the row of the same number, in rising order. The block's
  /// rows are numbered from `first_row`, and none has two entries in one column.
  virtual void append_columns(const DeviceSparse& block, Index first_row,
                              const GrowingRows& transposed) = 0;
};

}  // namespace cellwarp
