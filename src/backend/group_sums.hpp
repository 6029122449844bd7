#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"

namespace cellwarp {

/// Rows of a matrix in groups. Group g holds `rows[offsets[g]]` to `rows[offsets[g + 1]]`.
struct DeviceRowGroups {
  DeviceSpan<const Index> offsets;
  DeviceSpan<const std::int32_t> rows;
};

/// Sums of sparse entries by group, in float64 and in a fixed order. A row's indices are distinct.
class GroupSumPrimitives : public Primitives {
 public:
  /// Adds each group's rows, in the order listed, to row g of `sums`.
  virtual void add_row_groups(const DeviceSparse& matrix, const DeviceRowGroups& groups,
                              DeviceMatrix<double> sums) = 0;

  /// Adds each entry (i, j) to `sums(group_of_col[j], i)`, unless that group is negative.
  virtual void add_col_groups(const DeviceSparse& matrix,
                              DeviceSpan<const std::int32_t> group_of_col,
                              DeviceMatrix<double> sums) = 0;
};

}  // namespace cellwarp
