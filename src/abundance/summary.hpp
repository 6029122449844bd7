#pragma once

#include <span>
#include <vector>

#include "abundance/sampler.hpp"

namespace cellwarp::abundance {

/// The rows of the chosen quantities, from the sampler's draws so far, without q-values.
std::vector<PosteriorRow> summarize(const Context& context, const Model& model,
                                    const Quantities& quantities, const Sampler& sampler,
                                    std::span<const Index> chosen, double threshold);

/// Within each kind of change and contrast, a row's q-value is the mean probability of a wrong or
/// negligible call over the rows that are at least as certain.
void add_q_values(std::span<PosteriorRow> rows);

/// From a negative-binomial regression of each node's counts alone. `rows` holds all quantities.
void add_unpooled_estimates(const Context& context, const Model& model,
                            const Quantities& quantities, std::span<PosteriorRow> rows);

}  // namespace cellwarp::abundance
