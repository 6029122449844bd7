#include "core/hold_counts.hpp"

#include <gtest/gtest.h>

#include "core/random_matrix.hpp"

namespace cellwarp {
namespace {

TEST(HoldCounts, GivesTheSameMatrixAlongEitherAxisWithOrWithoutRoom) {
  const Context roomy({.device = "cpu", .threads = 3});
  const Index in_use = roomy.memory_budget() - roomy.memory_available();
  const Context tight({.device = "cpu", .memory_bytes = in_use + (Index{24} << 20)});
  for (const auto& [rows, cols] :
       {std::pair<Index, Index>{0, 3}, {3, 0}, {1, 1}, {2, 40}, {1100, 900}}) {
    const MemoryCounts counts(random_sparse_counts(rows, cols, 0.5, 9, Random(1)), Axis::cells);
    for (const Axis axis : {Axis::cells, Axis::features}) {
      for (const Context* context : {&roomy, &tight}) {
        const auto held = hold_counts(*context, counts, axis);
        EXPECT_EQ(held->shape().axis, axis);
        EXPECT_TRUE(load_counts(roomy, *held, axis) == load_counts(roomy, counts, axis));
      }
    }
  }
}

}  // namespace
}  // namespace cellwarp
