#pragma once

#include <cstdint>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"
#include "walk/open_peaks.hpp"

namespace cellwarp::walking {

/// The Jaccard similarity of two cells where either is among the other's k most similar.
SparseMatrix jaccard_neighbor_weights(const Context& context, const OpenPeaks& open_peaks, Index k,
                                      float diagonal);

/// The Jaccard similarity of neighbourhoods, where it is at least 1/15. A cell's neighbourhood is
/// itself and its row of `neighbors`, in which -1 is no cell.
SparseMatrix shared_neighbor_weights(const Context& context, const Matrix<std::int32_t>& neighbors,
                                     float diagonal);

}  // namespace cellwarp::walking
