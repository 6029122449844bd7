#pragma once

#include <cstdint>
#include <vector>

#include "cellwarp/walk.hpp"
#include "walk/open_peaks.hpp"

namespace cellwarp::walking {

/// Every pair of cells is compared, and the ATAC similarities are held in memory.
inline constexpr Index max_multiome_cells = 30'000;

/// Each cell's k nearest under CellWalker2's blend of standardised similarities: the log cosine of
/// informative peaks, and minus the log distance in `latent`. Two cells are compared by what both
/// have; `has_expression` says which have a place in `latent`. A cell without counts gets -1.
Matrix<std::int32_t> multiome_neighbors(const Context& context, const WalkData& data,
                                        const OpenPeaks& open_peaks, const Matrix<double>& latent,
                                        const std::vector<bool>& has_expression, Index k,
                                        const WalkOptions& options);

}  // namespace cellwarp::walking
