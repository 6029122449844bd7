#pragma once

#include "cellwarp/metadata.hpp"

namespace cellwarp::formula {

/// The combinations of levels that occur, named `a:b`, in the order of their first rows. Neither
/// factor may have missing values.
Factor cross(const Factor& a, const Factor& b);

/// Whether each level of `fine` lies within one level of `coarse`.
bool refines(const Factor& fine, const Factor& coarse);

}  // namespace cellwarp::formula
