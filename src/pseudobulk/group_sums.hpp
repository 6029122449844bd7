#pragma once

#include <cstdint>
#include <span>

#include "cellwarp/counts.hpp"

namespace cellwarp {

/// Groups x features: the counts summed over each group's cells. Cells of a negative group are
/// left out. Throws InputError if the result does not fit the memory budget.
Matrix<double> sum_by_group(const Context& context, const CountSource& counts,
                            std::span<const std::int32_t> group_of_cell, Index groups);

}  // namespace cellwarp
