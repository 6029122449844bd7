#pragma once

// Checks of the sizes that a file states, made before anything of that size is read.

#include "cellwarp/counts.hpp"
#include "io/arrays/node.hpp"

namespace cellwarp::io {

/// Returns `array`, or throws InputError unless it is a vector of `rows` values.
NodePtr require_rows(NodePtr array, Index rows);

void require_valid_sides(const Node& matrix, Index rows, Index cols);

/// Names are held whole, so a matrix whose names exceed the memory budget is refused.
void require_budget_for_names(const Context& context, const Node& matrix, const CountShape& shape);

}  // namespace cellwarp::io
