#pragma once

#include "cellwarp/walk.hpp"

namespace cellwarp::walking {

/// Throws InputError for options out of range, and for parts of the data that do not fit together.
void check_inputs(const WalkData& data, const IntervalIndex& peaks, const WalkOptions& options);

}  // namespace cellwarp::walking
