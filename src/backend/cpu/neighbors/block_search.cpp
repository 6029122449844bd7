#include "backend/cpu/neighbors/block_search.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/neighbors/offers.hpp"
#include "backend/cpu/neighbors/screen.hpp"

namespace cellwarp::cpu {
namespace {

/// Widens a distance so that its square is not below the square that it came from.
constexpr double rounding_allowance = 1 + 1e-9;

}  // namespace

struct BlockSearch::Workspace {
  BlockSide sides[2];
  Array<PointPair> pairs;
  Array<double> squares;
  Array<Offer> offers;
};

BlockSearch::BlockSearch(Workers workers, DeviceMatrix<const double> points,
                         const NeighborLists& lists)
    : workers_(workers), points_(points), lists_(lists) {
  std::vector<PointSet> groups = partition_points(workers, points);
  blocks_ = std::vector<Block>(groups.size());
  centres_ = Matrix<double>(blocks(), points.cols());
  claimed_ = std::vector<std::atomic<std::uint64_t>>(blocks() * blocks() / 128 + 1);

  std::vector<Workspace> workspaces(workers.count);
  parallel_for(workers, blocks(), [&](Index block, int worker) {
    start_block(blocks_[block], std::move(groups[block]), workspaces[worker]);
    std::ranges::copy(blocks_[block].coded.centre, centres_.row(block).begin());
  });
}

void BlockSearch::start_block(Block& block, PointSet members, Workspace& workspace) {
  block.coded = encode_block(points_, std::move(members));
  for (const std::int32_t point : block.coded.members) {
    lists_.clear(point);
  }
  block.reach.assign(block.coded.padded_size(), 0);
  seed_reach(block.coded, lists_.k(), block.reach.data());
  block.max_reach = HUGE_VAL;
  compare(block, block, workspace);
}

void BlockSearch::compare_nearest(Index count, const std::function<void(Index)>& on_block) {
  const DeviceMatrix<const double> centres(centres_.data(), blocks(), points_.cols(),
                                           points_.cols());
  std::vector<Workspace> workspaces(workers_.count);
  parallel_for(workers_, blocks(), [&](Index own, int worker) {
    std::vector<std::int32_t> others(blocks());
    std::iota(others.begin(), others.end(), 0);
    std::vector<double> squares(blocks());
    squares_from(centres.row(own), centres, others, squares.data());
    others.erase(others.begin() + own);
    if (count < std::ssize(others)) {
      std::ranges::partial_sort(others, others.begin() + count, {}, [&](std::int32_t other) {
        return std::pair(squares[other], other);
      });
      others.resize(count);
    }

    Block& a = blocks_[own];
    for (const std::int32_t other : others) {
      Block& b = blocks_[other];
      const double span = std::max<double>(a.max_reach, b.max_reach) + a.coded.radius +
                          b.coded.radius + a.coded.error + b.coded.error;
      if (std::sqrt(squares[other]) <= span * rounding_allowance && claim_pair(own, other)) {
        compare(a, b, workspaces[worker]);
      }
    }
    if (on_block) {
      on_block(a.coded.size());
    }
  });
}

bool BlockSearch::claim_pair(Index a, Index b) {
  const auto [low, high] = std::minmax(a, b);
  const Index pair = high * (high - 1) / 2 + low;
  const std::uint64_t bit = std::uint64_t{1} << pair % 64;
  return (claimed_[pair / 64].fetch_or(bit) & bit) == 0;
}

void BlockSearch::compare(Block& a, Block& b, Workspace& workspace) {
  Block* blocks[2] = {&a, &b};
  BlockSide* sides = workspace.sides;
  for (int side = 0; side < 2; ++side) {
    const std::scoped_lock lock(blocks[side]->mutex);
    sides[side].block = &blocks[side]->coded;
    sides[side].reach = blocks[side]->reach;
  }
  if (!bound_pair(sides[0], sides[1])) {
    return;
  }

  // Only rows can be left out singly, so the side that saves more products supplies them.
  const auto products = [&](int rows) {
    return std::ssize(sides[rows].active) * sides[1 - rows].block->padded_size();
  };
  const int rows = products(0) <= products(1) ? 0 : 1;
  Block& row_block = *blocks[rows];
  Block& column_block = *blocks[1 - rows];
  screen_pairs(sides[rows], sides[1 - rows], workspace.pairs);

  workspace.squares.resize(workspace.pairs.size());
  squares_of_pairs(points_, row_block.coded.members.data(), column_block.coded.members.data(),
                   workspace.pairs, workspace.squares.data());
  offer_pairs<true>(row_block, column_block, workspace);
  offer_pairs<false>(column_block, row_block, workspace);
}

template <bool to_first>
void BlockSearch::offer_pairs(Block& receiver, const Block& giver, Workspace& workspace) {
  const Index pairs = std::ssize(workspace.pairs);
  workspace.offers.resize(pairs);
  const PointSet& receivers = receiver.coded.members;
  Array<double>& reach = receiver.reach;

  const std::scoped_lock lock(receiver.mutex);
  Index count = 0;
  for (Index i = 0; i < pairs; ++i) {
    const PointPair pair = workspace.pairs[i];
    const std::int32_t own = to_first ? pair.first : pair.second;
    const std::int32_t other = to_first ? pair.second : pair.first;
    const double square = workspace.squares[i];
    workspace.offers[count] = {own, giver.coded.members[other], square};
    count += square <= reach[own] * reach[own] ? 1 : 0;
  }
  workspace.offers.resize(count);
  make_offers(lists_, receivers, workspace.offers);
  for (const Offer& offer : workspace.offers) {
    const std::int32_t own = offer.receiver;
    const double worst = std::sqrt(lists_.worst_square(receivers[own]));
    reach[own] = std::min(reach[own], worst * rounding_allowance);
  }
  if (count > 0) {
    receiver.max_reach = std::ranges::max(receiver.reach);
  }
}

}  // namespace cellwarp::cpu
