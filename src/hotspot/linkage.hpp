#pragma once

#include <vector>

#include "cellwarp/gene_modules.hpp"

namespace cellwarp::hotspot {

/// Average linkage (UPGMA) of a symmetric matrix of finite distances, in O(n^2) time. Merges come
/// by rising height, each with its lower node on the left.
std::vector<Merge> average_linkage(Matrix<double> distances);

}  // namespace cellwarp::hotspot
