#pragma once

#include "backend/cpu/neighbors/distances.hpp"
#include "backend/cpu/neighbors/pair_bounds.hpp"

// Integer products of codes, which find the few pairs of points that are worth a float64 distance.

namespace cellwarp::cpu {

/// Sets `reach[i]` to a distance within which point i has k others of its own block, or to
/// infinity.
void seed_reach(const CodedBlock& block, Index k, double* reach);

/// Lists the pairs (active point of `rows`, point of `columns`) in which either may be a neighbour
/// of the other, as positions in their blocks. Within one block, each pair is listed once.
void screen_pairs(const BlockSide& rows, const BlockSide& columns, Array<PointPair>& pairs);

}  // namespace cellwarp::cpu
