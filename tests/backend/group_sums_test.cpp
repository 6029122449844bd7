#include "pseudobulk/group_sums.hpp"

#include "core/random.hpp"
#include "support/counts.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

/// Cuts a source into small blocks, whatever size is asked for.
class SmallBlocks final : public CountSource {
 public:
  explicit SmallBlocks(const CountSource& source) : source_(source) {}

  CountShape shape() const override { return source_.shape(); }
  void scan(const Context& context, Index /*max_entries*/,
            const std::function<void(const CountBlock&)>& visit) const override {
    source_.scan(context, 1500, visit);
  }

 private:
  const CountSource& source_;
};

using GroupSums = DeviceTest;

TEST_P(GroupSums, EqualPlainSumsInBothOrientations) {
  for (const auto& [cells, features, groups] :
       {std::tuple{0, 3, 2}, {1, 1, 1}, {70, 9, 0}, {131, 19, 3}, {9, 700, 40}}) {
    Matrix<float> counts = random_counts(cells, features, 0.6);
    Random random(2);
    std::vector<std::int32_t> group_of_cell;
    Matrix<double> expected(groups, features, 0);
    for (Index i = 0; i < cells; ++i) {
      counts(i, 0) = 0x1p24F;  // Beyond what float32 can add up.
      group_of_cell.push_back(static_cast<std::int32_t>(random.below(groups + 1)) - 1);
      for (Index j = 0; j < features && group_of_cell[i] >= 0; ++j) {
        expected(group_of_cell[i], j) += counts(i, j);
      }
    }
    for (const Axis axis : {Axis::cells, Axis::features}) {
      const MemoryCounts source(to_sparse(counts, axis), axis);
      EXPECT_TRUE(sum_by_group(context(), SmallBlocks(source), group_of_cell, groups) == expected)
          << cells;
    }
  }
}

INSTANTIATE_ON_ALL_DEVICES(GroupSums);

}  // namespace
}  // namespace cellwarp::test
