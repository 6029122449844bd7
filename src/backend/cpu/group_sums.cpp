#include "backend/group_sums.hpp"

#include <algorithm>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"

// Both sums are scattered additions, which cost one load and one store for each entry whatever the
// vector width. What matters is that their target stays in the cache.

namespace cellwarp::cpu {
namespace {

constexpr Index entries_per_cache_line = 16;

void add_row(const DeviceSparse& matrix, Index row, double* __restrict sums) {
  const std::int32_t* indices = matrix.indices.data();
  const float* values = matrix.values.data();
  const Index end = matrix.offsets[row + 1];
#pragma GCC unroll 4
  for (Index k = matrix.offsets[row]; k < end; ++k) {
    sums[indices[k]] += values[k];
  }
}

/// The rows of a group lie far apart, and the hardware needs a few misses to find each one.
void prefetch_row(const DeviceSparse& matrix, Index row) {
  constexpr Index lines = 16;
  const Index start = matrix.offsets[row];
  const Index end = std::min(matrix.offsets[row + 1], start + lines * entries_per_cache_line);
  for (Index k = start; k < end; k += entries_per_cache_line) {
    __builtin_prefetch(matrix.indices.data() + k);
    __builtin_prefetch(matrix.values.data() + k);
  }
}

class CpuGroupSums final : public GroupSumPrimitives {
 public:
  explicit CpuGroupSums(CpuBackend& backend) : backend_(backend) {}

  void add_row_groups(const DeviceSparse& matrix, const DeviceRowGroups& groups,
                      DeviceMatrix<double> sums) override {
    parallel_for(backend_.workers(), sums.rows(), [&](Index group, int) {
      for (Index member = groups.offsets[group]; member < groups.offsets[group + 1]; ++member) {
        if (member + 1 < groups.rows.size()) {
          prefetch_row(matrix, groups.rows[member + 1]);
        }
        add_row(matrix, groups.rows[member], sums.row(group));
      }
    });
  }

  void add_col_groups(const DeviceSparse& matrix, DeviceSpan<const std::int32_t> group_of_col,
                      DeviceMatrix<double> sums) override {
    constexpr Index rows_per_task = 8;  // A cache line of `sums`.
    const Index slots = sums.rows() + 1;
    std::vector<Array<double>> scratch(backend_.workers().count);
    parallel_ranges(
        backend_.workers(), matrix.rows, rows_per_task, [&](Index begin, Index end, int worker) {
          // Slot 0 of each row takes the columns without a group.
          Array<double>& totals = scratch[worker];
          totals.assign((end - begin) * slots, 0);
          for (Index i = begin; i < end; ++i) {
            double* __restrict by_group = totals.data() + (i - begin) * slots + 1;
            const Index stop = matrix.offsets[i + 1];
#pragma GCC unroll 4
            for (Index k = matrix.offsets[i]; k < stop; ++k) {
              by_group[std::max(group_of_col[matrix.indices[k]], -1)] += matrix.values[k];
            }
          }
          for (Index group = 0; group < sums.rows(); ++group) {
            for (Index i = begin; i < end; ++i) {
              sums(group, i) += totals[(i - begin) * slots + 1 + group];
            }
          }
        });
  }

 private:
  CpuBackend& backend_;
};

}  // namespace

void provide_group_sums(CpuBackend& backend) {
  backend.provide<GroupSumPrimitives>(std::make_unique<CpuGroupSums>(backend));
}

}  // namespace cellwarp::cpu
