#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::walking {

/// Cells grouped by depth, so that a test can compare only cells of like depth.
struct DepthStrata {
  /// Stratum 0 holds the cells of depth 0, if any.
  std::vector<std::uint8_t> of_cell;
  Index count = 0;
};

/// Each stratum spans a factor of exp(`log_width`), and one is centred on the median. Fixed widths,
/// unlike quantiles, do not part cell types whose depths differ only a little.
DepthStrata stratify(std::span<const std::int32_t> depths, double log_width = 0.3);

}  // namespace cellwarp::walking
