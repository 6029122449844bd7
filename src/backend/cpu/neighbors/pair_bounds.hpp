#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/neighbors/coded_block.hpp"

namespace cellwarp::cpu {

/// One block's part in a comparison of two blocks.
///
/// With i from this side, j from the other, and p the dot product of their codes, j can be a
/// neighbour of i only if `p - other.penalties[j] >= thresholds[i]`. Both are padded like the
/// block, and hold whole numbers in the range of its code format.
struct BlockSide {
  const CodedBlock* block = nullptr;
  /// For each point, a distance that its k-th neighbour is known not to exceed. Padded.
  Array<double> reach;

  /// The points that may be, or have, a neighbour on the other side.
  std::vector<std::int32_t> active;
  Array<std::int32_t> penalties;
  Array<std::int32_t> thresholds;

  // Scratch space, in units of the pair's diameter.
  Array<float> axis;
  Array<float> projections;
  Array<float> scaled_reach;
};

/// Given `block` and `reach` of both sides, fills in the rest. Returns false if the blocks are too
/// far apart for any point to have a neighbour in the other. They may be the same block.
bool bound_pair(BlockSide& a, BlockSide& b);

}  // namespace cellwarp::cpu
