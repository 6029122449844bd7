#include "pseudobulk/group_sums.hpp"

#include <algorithm>
#include <numeric>

#include "backend/buffer.hpp"
#include "backend/group_sums.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/sparse_rows.hpp"
#include "core/stage.hpp"

namespace cellwarp {
namespace {

constexpr Index entry_bytes = sizeof(std::int32_t) + sizeof(float);

struct RowGroups {
  Array<Index> offsets;
  Array<std::int32_t> rows;
};

RowGroups group_rows(std::span<const std::int32_t> group_of_row, Index groups) {
  RowGroups grouped{Array<Index>(groups + 1, 0)};
  for (const std::int32_t group : group_of_row) {
    if (group >= 0) {
      ++grouped.offsets[group + 1];
    }
  }
  std::partial_sum(grouped.offsets.begin(), grouped.offsets.end(), grouped.offsets.begin());
  grouped.rows.resize(grouped.offsets.back());
  Array<Index> cursors = grouped.offsets;
  for (std::int32_t row = 0; row < std::ssize(group_of_row); ++row) {
    if (group_of_row[row] >= 0) {
      grouped.rows[cursors[group_of_row[row]]++] = row;
    }
  }
  return grouped;
}

/// Each block of cells brings every group's sums into the cache again, so where the sums are
/// large, so are the blocks.
Index block_entries(const Context& context, Index sums) {
  constexpr Index entries_per_sum = 2;
  constexpr Index least_for_a_gpu = Index{1} << 24;
  const Backend& backend = context.backend();
  const Index wanted =
      std::max(entries_per_sum * sums,
               backend.shares_host_memory() ? default_block_entries(context) : least_for_a_gpu);
  const Index host_bytes = context.memory_available() - sums * Index{sizeof(double)};
  const Index affordable =
      std::min(host_bytes, backend.available_bytes(host_bytes)) / 4 / entry_bytes;
  return std::max(entries_per_task, std::min(wanted, affordable));
}

}  // namespace

Matrix<double> sum_by_group(const Context& context, const CountSource& counts,
                            std::span<const std::int32_t> group_of_cell, Index groups) {
  const CountShape shape = counts.shape();
  const Index bytes = groups * shape.features * Index{sizeof(double)};
  if (bytes > context.memory_available()) {
    fail_input(
        "the sums of {} samples x {} features take {}, but {} of the budget is left. Raise "
        "--memory, or take fewer cell types with --only-cell-type",
        groups, shape.features, format_bytes(bytes), format_bytes(context.memory_available()));
  }
  Stage stage(context, "pseudobulk", shape.rows());
  Backend& backend = context.backend();
  auto& primitives = backend.primitives<GroupSumPrimitives>();
  const Index max_entries = block_entries(context, groups * shape.features);

  Matrix<double> sums(groups, shape.features);
  const DeviceOutput<double> output(backend, sums.view());
  backend.zero(output.span().data(), bytes);
  const DeviceInput<std::int32_t> cell_groups(backend, group_of_cell);

  counts.scan(context, max_entries, [&](const CountBlock& block) {
    const DeviceSparseInput input(backend, block.matrix);
    if (shape.axis == Axis::features) {
      primitives.add_col_groups(input.view(), cell_groups.span(),
                                output.matrix().col_range(block.first, block.matrix.rows));
    } else {
      const RowGroups grouped =
          group_rows(group_of_cell.subspan(block.first, block.matrix.rows), groups);
      const DeviceInput<Index> offsets(backend, grouped.offsets);
      const DeviceInput<std::int32_t> rows(backend, grouped.rows);
      primitives.add_row_groups(input.view(), {offsets.span(), rows.span()}, output.matrix());
    }
    stage.advance(block.matrix.rows);
  });
  output.fetch();
  return sums;
}

}  // namespace cellwarp
