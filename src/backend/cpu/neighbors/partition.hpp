#pragma once

#include <cstdint>
#include <vector>

#include "backend/device_view.hpp"
#include "core/parallel.hpp"

namespace cellwarp::cpu {

using PointSet = std::vector<std::int32_t>;

/// Divides the rows of `points` into compact groups of a few hundred, by recursive k-means. The
/// groups decide how fast a search is, and never what it finds.
std::vector<PointSet> partition_points(Workers workers, DeviceMatrix<const double> points);

/// The mean of some rows of `points`.
std::vector<double> centroid(DeviceMatrix<const double> points, const PointSet& members);

}  // namespace cellwarp::cpu
