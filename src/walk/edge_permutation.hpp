#pragma once

#include <functional>
#include <span>

#include "cellwarp/walk.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"

namespace cellwarp::walking {

/// CellWalker2's random label edges. Within each group of cells, every label keeps the number of
/// its edges in each tenth of (0, 1], but they go to cells drawn anew, favouring those that have
/// many edges of about that size. `groups` is as in `WalkOptions`.
Matrix<float> redraw_edges(Workers workers, const Matrix<float>& edges,
                           std::span<const std::int32_t> groups, Random random);

/// How many standard deviations `observed` lies above the values of `influence_of` on random
/// versions of `edges`, or 0 if it lies below.
Matrix<double> permutation_z(
    const Context& context, const Matrix<double>& observed, const Matrix<float>& edges,
    const WalkOptions& options,
    const std::function<Matrix<double>(const Matrix<float>&)>& influence_of);

}  // namespace cellwarp::walking
