#pragma once

#include "abundance/sampler.hpp"

namespace cellwarp::abundance {

/// Replicates the study from further draws, and fills in the result's checks and outliers.
void check_predictions(const Context& context, const Model& model, Sampler& sampler,
                       std::uint64_t seed, AbundanceResult& result);

}  // namespace cellwarp::abundance
