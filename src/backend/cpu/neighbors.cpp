#include "backend/neighbors.hpp"

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/neighbors/block_search.hpp"
#include "backend/cpu/neighbors/recall.hpp"
#include "backend/cpu/neighbors/tree_search.hpp"

namespace cellwarp::cpu {
namespace {

/// Near blocks go first, since the distances found in them rule out most of the rest.
constexpr Index first_rounds[] = {4, 16};
constexpr Index tree_points_per_task = 1024;

class CpuNeighbors final : public NeighborPrimitives {
 public:
  explicit CpuNeighbors(Workers workers) : workers_(workers) {}

  double search_all_pairs(DeviceMatrix<const double> points, const NeighborLists& lists,
                          const SearchControl& control) override {
    BlockSearch search(workers_, points, lists);
    Index nearest = 0;
    for (const Index round : first_rounds) {
      nearest = round;
      search.compare_nearest(nearest);
    }

    if (control.min_recall < 1) {
      const RecallSample sample(workers_, points, lists.k());
      for (; nearest < search.blocks() / 2; nearest += nearest / 2) {
        search.compare_nearest(nearest);
        const Recall recall = sample.measure(lists);
        if (recall.lower_bound >= control.min_recall) {
          control.advance(points.rows());
          return recall.mean;
        }
      }
    }
    search.compare_nearest(search.blocks(), control.advance);
    return 1;
  }

  void search_tree(const DeviceKdTree& tree, const NeighborLists& lists,
                   const SearchControl& control) override {
    parallel_ranges(workers_, tree.points.size(), tree_points_per_task,
                    [&](Index begin, Index end, int) {
                      search_tree_range(tree, lists, begin, end);
                      control.advance(end - begin);
                    });
  }

 private:
  Workers workers_;
};

}  // namespace

void provide_neighbors(CpuBackend& backend) {
  backend.provide<NeighborPrimitives>(std::make_unique<CpuNeighbors>(backend.workers()));
}

}  // namespace cellwarp::cpu
