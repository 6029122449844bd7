#pragma once

#include <vector>

#include "cellwarp/counts.hpp"

namespace cellwarp {

/// The features that have the same value in every cell, in rising order.
std::vector<Index> constant_features(const Context& context, const CountSource& source);

}  // namespace cellwarp
