#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "backend/cpu/neighbors/pair_bounds.hpp"
#include "backend/neighbor_lists.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp::cpu {

/// A neighbour search that compares compact blocks of points, each pair of blocks once.
///
/// A pair of points is skipped only when bounds prove that neither is among the other's k nearest.
/// So the lists always hold the exact neighbours within the blocks compared so far, in whatever
/// order the threads got to them.
class BlockSearch {
 public:
  /// Clears `lists`, and fills them from each point's own block.
  BlockSearch(Workers workers, DeviceMatrix<const double> points, const NeighborLists& lists);

  Index blocks() const { return std::ssize(blocks_); }

  /// Compares each block with its `count` nearest. With `blocks()`, the search is then exact.
  /// `on_block` is told the size of each block as it is finished.
  void compare_nearest(Index count, const std::function<void(Index)>& on_block = {});

 private:
  struct Block {
    CodedBlock coded;
    /// Guards the lists of the block's points, and `reach`.
    std::mutex mutex;
    /// For each point, a distance that its k-th neighbour is known not to exceed.
    Array<double> reach;
    std::atomic<double> max_reach = 0;
  };
  struct Workspace;

  void start_block(Block& block, PointSet members, Workspace& workspace);
  bool claim_pair(Index a, Index b);
  void compare(Block& a, Block& b, Workspace& workspace);
  template <bool to_first>
  void offer_pairs(Block& receiver, const Block& giver, Workspace& workspace);

  Workers workers_;
  DeviceMatrix<const double> points_;
  NeighborLists lists_;
  std::vector<Block> blocks_;
  Matrix<double> centres_;
  /// One bit for each pair of blocks, set by the thread that takes the pair.
  std::vector<std::atomic<std::uint64_t>> claimed_;
};

}  // namespace cellwarp::cpu
