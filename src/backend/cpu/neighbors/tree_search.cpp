#include "backend/cpu/neighbors/tree_search.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

// The points searched just before bound a point's k-th distance closely. So instead of keeping a
// sorted list, a search gathers all points within the bound and sorts them once, in linear time.

namespace cellwarp::cpu {
namespace {

/// How many earlier points are asked for a bound.
constexpr Index guides = 12;

struct Candidate {
  double square;
  std::int32_t index;

  bool operator<(const Candidate& other) const {
    return square == other.square ? index < other.index : square < other.square;
  }
};

class BatchCollector {
 public:
  explicit BatchCollector(Index k) : k_(k), found_(4 * k + 32), sorted_(found_.size()) {}

  /// At least k points must lie within `limit`.
  void start(double limit) {
    worst_square_ = limit;
    count_ = 0;
  }

  double worst_square() const { return worst_square_; }

  void offer(std::int32_t neighbor, double square) {
    found_[count_] = {square, neighbor};
    count_ += square <= worst_square_ ? 1 : 0;
    if (count_ == std::ssize(found_)) {
      keep_nearest();
    }
  }

  /// The k nearest, in order.
  std::span<const Candidate> finish() {
    spread_into_buckets();
    constexpr Index small_bucket = 16;
    Index end = 0;
    for (std::size_t bucket = 0; end < k_; ++bucket) {
      const Index begin = std::exchange(end, bucket_ends_[bucket]);
      if (end - begin > small_bucket) {
        std::sort(sorted_.begin() + begin, sorted_.begin() + end);
      }
    }
    // Insertion puts all the small buckets in order in one pass.
    for (Index i = 1; i < end; ++i) {
      const Candidate candidate = sorted_[i];
      Index slot = i;
      for (; slot > 0 && candidate < sorted_[slot - 1]; --slot) {
        sorted_[slot] = sorted_[slot - 1];
      }
      sorted_[slot] = candidate;
    }
    return std::span(sorted_).first(k_);
  }

 private:
  void keep_nearest() {
    std::nth_element(found_.begin(), found_.begin() + k_ - 1, found_.begin() + count_);
    worst_square_ = found_[k_ - 1].square;
    count_ = k_;
  }

  /// Squared distances in a plane are about uniform, so buckets of equal width fill evenly.
  void spread_into_buckets() {
    const Index buckets = 2 * count_;
    const double per_square = static_cast<double>(buckets) / std::max(worst_square_, 1e-290);
    const auto bucket_of = [per_square](const Candidate& candidate) {
      return static_cast<Index>(candidate.square * per_square);
    };
    const std::span<const Candidate> found(found_.data(), count_);
    bucket_ends_.assign(buckets + 2, 0);
    for (const Candidate& candidate : found) {
      ++bucket_ends_[bucket_of(candidate) + 1];
    }
    std::partial_sum(bucket_ends_.begin(), bucket_ends_.end(), bucket_ends_.begin());
    for (const Candidate& candidate : found) {
      sorted_[bucket_ends_[bucket_of(candidate)]++] = candidate;
    }
  }

  Index k_;
  Array<Candidate> found_;
  Array<Candidate> sorted_;
  std::vector<std::uint32_t> bucket_ends_;
  Index count_ = 0;
  double worst_square_ = HUGE_VAL;
};

}  // namespace

void search_tree_range(const DeviceKdTree& tree, const NeighborLists& lists, Index begin,
                       Index end) {
  BatchCollector collector(lists.k());
  std::vector<double> reach(end - begin);
  for (Index position = begin; position < end; ++position) {
    const KdPoint& point = tree.points[position];
    // An earlier point and its neighbours are k + 1 points, of which at most one is this one.
    double bound = HUGE_VAL;
    for (Index guide = std::max(begin, position - guides); guide < position; ++guide) {
      const double gap = std::sqrt(kd_square(point, tree.points[guide]));
      bound = std::min(bound, gap + reach[guide - begin]);
    }
    // The margins cover rounding and underflow.
    collector.start(bound * bound * (1 + 1e-12) + 1e-300);
    KdSearch(tree, position, collector).run();

    const std::span<const Candidate> nearest = collector.finish();
    std::ranges::transform(nearest, lists.indices.row(point.index), &Candidate::index);
    std::ranges::transform(nearest, lists.squares.row(point.index), &Candidate::square);
    reach[position - begin] = std::sqrt(nearest.back().square);
  }
}

}  // namespace cellwarp::cpu
