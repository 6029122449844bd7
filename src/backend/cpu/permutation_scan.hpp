#pragma once

#include "backend/association.hpp"
#include "core/parallel.hpp"

namespace cellwarp::cpu {

// Both screen in 16-bit integers, by the routes of scan_plan.hpp. See `AssociationPrimitives`.

std::unique_ptr<PermutationScan> prepare_scan(Workers workers, const ScaledGenotypes& variants,
                                              const DonorPermutations& permutations);

void screen_pairs(Workers workers, const ScaledGenotypes& variants,
                  DeviceMatrix<const float> phenotypes, float min_correlation,
                  DeviceMatrix<std::uint32_t> hits);

}  // namespace cellwarp::cpu
