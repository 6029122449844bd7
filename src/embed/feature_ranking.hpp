#pragma once

#include <span>

#include "embed/count_sums.hpp"

namespace cellwarp::embedding {

/// Seurat's dispersion method (Satija et al. 2015), from the moments of normalised counts.
FeatureRanking rank_by_dispersion(std::span<const Moments> genes, Index cells);

FeatureRanking rank_by_variance(std::span<const Moments> genes, Index cells);

FeatureRanking rank_by_total(std::span<const Moments> peaks, Index cells);

/// The positions of the `count` highest scores and of any tied with the last, in rising order.
/// NaN is never chosen.
std::vector<Index> highest_scores(std::span<const double> scores, Index count);

}  // namespace cellwarp::embedding
