#include "cellwarp/counts.hpp"
#include "core/random.hpp"
#include "doctor/probes.hpp"
#include "pseudobulk/group_sums.hpp"

namespace cellwarp::doctor {
namespace {

template <Axis axis>
std::vector<double> probe_group_sums(const Context& context) {
  constexpr Index groups = 7;
  Random random(1);
  SparseMatrix counts{.cols = 301};
  for (Index row = 0; row < 53; ++row) {
    for (std::int32_t col = 0; col < counts.cols; ++col) {
      if (random.below(3) == 0) {
        counts.push(col, static_cast<float>(1 + random.below(50)));
      }
    }
    counts.end_row();
  }
  const MemoryCounts source(counts.view(), axis);
  std::vector<std::int32_t> group_of_cell(source.shape().cells);
  for (std::int32_t& group : group_of_cell) {
    group = static_cast<std::int32_t>(random.below(groups + 1)) - 1;
  }
  const Matrix<double> sums = sum_by_group(context, source, group_of_cell, groups);
  return {sums.values().begin(), sums.values().end()};
}

}  // namespace

void add_group_sum_probes(std::vector<Probe>& probes) {
  probes.push_back({"grouped sums of rows", 0, probe_group_sums<Axis::cells>});
  probes.push_back({"grouped sums of columns", 0, probe_group_sums<Axis::features>});
}

}  // namespace cellwarp::doctor
