#pragma once

#include "backend/jaccard.hpp"
#include "core/parallel.hpp"

namespace cellwarp::cpu {

// The operations of JaccardPrimitives. The first two are in set_overlap.cpp, the others in
// tiled_products.cpp.

void compare_all_pairs(Workers workers, const DeviceSets& sets, SetSimilarity kind, float diagonal,
                       DeviceSpan<float> tiles);
void jaccard_nearest(Workers workers, const DeviceSets& sets, DeviceMatrix<std::int32_t> neighbors,
                     DeviceMatrix<float> similarities);

void multiply_symmetric(Workers workers, DeviceSpan<const float> tiles, DeviceMatrix<const float> x,
                        DeviceMatrix<float> out, const PanelUpdate& update);
void add_binary_product(Workers workers, const DeviceBinary& a, DeviceMatrix<const float> x,
                        DeviceMatrix<float> out);
void add_binary_product(Workers workers, const DeviceBinary& a, DeviceMatrix<const float> x,
                        DeviceMatrix<double> out);

}  // namespace cellwarp::cpu
