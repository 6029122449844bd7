#pragma once

#include <cstdint>
#include <vector>

#include "cellwarp/matrix.hpp"
#include "core/parallel.hpp"

namespace cellwarp {

/// Of identical points only the first k + 1 can be anyone's neighbours, and no bound tells the rest
/// apart from them. Leaving the rest out keeps a search of many duplicates from being quadratic.
///
/// Returns, for each point, itself if it must be searched, and otherwise the (k + 1)-th copy of it,
/// which has the same neighbours. Returns nothing if every point must be searched.
std::vector<std::int32_t> find_stand_ins(Workers workers, MatrixView<const double> points, Index k);

}  // namespace cellwarp
