#include "io/matrices/size_checks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/machine.hpp"
#include "io/matrices/stored_matrix.hpp"

namespace cellwarp::io {

NodePtr require_rows(NodePtr array, Index rows) {
  if (const std::vector<Index> shape = array->shape(); shape != std::vector{rows}) {
    array->fail(fmt::format("expected {} values, but its shape is ({}). The file may be corrupt",
                            rows, fmt::join(shape, ", ")));
  }
  return array;
}

void require_valid_sides(const Node& matrix, Index rows, Index cols) {
  if (std::min(rows, cols) < 0 || std::max(rows, cols) > max_matrix_side) {
    matrix.fail(fmt::format("the shape {} x {} is beyond the limit of {} a side", rows, cols,
                            max_matrix_side));
  }
}

void require_budget_for_names(const Context& context, const Node& matrix, const CountShape& shape) {
  require_valid_sides(matrix, shape.cells, shape.features);
  constexpr Index bytes_per_name = 96;
  const Index bytes = (shape.cells + shape.features) * bytes_per_name;
  if (bytes > context.memory_budget()) {
    matrix.fail(fmt::format("its {} names of cells and features alone need {}. Raise --memory",
                            shape.cells + shape.features, format_bytes(bytes)));
  }
}

}  // namespace cellwarp::io
