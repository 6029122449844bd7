#include "cellwarp/counts.hpp"

#include <numeric>

#include "core/random.hpp"
#include "support/counts.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

constexpr std::array<Axis, 2> both_axes = {Axis::cells, Axis::features};

/// Leaves no room for data, so that everything spills.
Context starved_context(const std::string& scratch) {
  return Context({.device = "cpu", .threads = 3, .memory_bytes = 1 << 20, .scratch = scratch});
}

TEST(Counts, KeepTheirValuesInEitherOrientation) {
  const Context context({.device = "cpu", .threads = 3});
  for (const auto& [cells, features, density] : {std::tuple{0, 5, 0.5},
                                                 {5, 0, 0.5},
                                                 {1, 1, 1.0},
                                                 {40, 30, 0.0},
                                                 {67, 301, 0.05},
                                                 {2500, 400, 0.7}}) {
    const Matrix<float> expected = random_counts(cells, features, density);
    for (const Axis stored : both_axes) {
      const MemoryCounts source(to_sparse(expected, stored), stored);
      for (const Axis wanted : both_axes) {
        const auto oriented = orient(context, source, wanted);
        EXPECT_EQ(oriented->shape().axis, wanted);
        EXPECT_TRUE(to_dense(context, *oriented, 7) == expected);
        EXPECT_TRUE(to_dense(context, *oriented, 200'000) == expected);
        EXPECT_TRUE(load_counts(context, source, wanted) == to_sparse(expected, wanted));
      }
    }
  }
}

TEST(Counts, SpillToANamelessScratchFileBeyondTheBudget) {
  const TemporaryFolder scratch;
  const Matrix<float> expected = random_counts(2500, 300, 0.8);
  const MemoryCounts source(to_sparse(expected), Axis::cells);
  const Context context = starved_context(scratch.path());
  const auto oriented = orient(context, source, Axis::features);
  EXPECT_TRUE(to_dense(context, *oriented) == expected);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));

  std::filesystem::remove(scratch.path());
  EXPECT_THAT([&] { orient(context, source, Axis::features); }, refuses_with("--scratch"));
  EXPECT_THAT([&] { load_counts(context, source, Axis::cells); }, refuses_with("--memory"));
}

TEST(Counts, ComingInShortBlocksAreTransposedWhole) {
  const Context context({.device = "cpu", .threads = 2});
  const Matrix<float> all = random_counts(2500, 900, 0.7);
  const MemoryCounts source(to_sparse(all, Axis::features), Axis::features);
  std::vector<Index> features;
  for (Index j = 0; j < all.cols(); j += j > 600 && j < 800 ? 1 : 2) {
    features.push_back(j);
  }
  const auto subset = keep_features(source, features);
  EXPECT_TRUE(to_dense(context, *orient(context, *subset, Axis::cells)) ==
              to_dense(context, *subset));
}

TEST(Counts, SelectFeaturesInTheOrderAsked) {
  const Context context({.device = "cpu", .threads = 2});
  const Matrix<float> all = random_counts(90, 40, 0.3);
  const std::vector<Index> features = {39, 2, 3, 17, 2, 0};
  Matrix<float> expected(all.rows(), std::ssize(features));
  for (Index i = 0; i < expected.rows(); ++i) {
    for (Index j = 0; j < expected.cols(); ++j) {
      expected(i, j) = all(i, features[j]);
    }
  }
  for (const Axis stored : both_axes) {
    const MemoryCounts source(to_sparse(all, stored), stored);
    EXPECT_TRUE(select_features(context, source, features) == to_sparse(expected, Axis::features));
    EXPECT_THAT([&] { keep_features(source, features); }, refuses_with("out of order"));
  }
}

TEST(Counts, SumBeyondThePrecisionOfFloat) {
  const Context context({.device = "cpu", .threads = 3});
  Matrix<float> counts = random_counts(50, 37, 0.6);
  counts(3, 0) = 0x1p30F;
  for (const Axis stored : both_axes) {
    const std::vector<double> sums =
        cell_sums(context, MemoryCounts(to_sparse(counts, stored), stored));
    for (Index i = 0; i < counts.rows(); ++i) {
      EXPECT_EQ(sums[i], std::accumulate(counts.row(i).begin(), counts.row(i).end(), 0.0));
    }
  }
}

TEST(Canonicalize, SortsAddsRepeatsAndDropsZeros) {
  const Context context({.device = "cpu", .threads = 2});
  for (const std::uint32_t cols : {6U, 200U, 100'000U}) {
    Random random(cols);
    SparseMatrix messy{.cols = cols};
    Matrix<float> expected(30, cols, 0);
    for (Index i = 0; i < expected.rows(); ++i) {
      for (Index k = 0; k < i; ++k) {
        const auto col =
            static_cast<std::int32_t>(i == 4 ? cols - 1 - k : random.below(5) * (cols / 5));
        const auto value = static_cast<float>(random.below(4)) - 1;
        messy.push(col, value);
        expected(i, col) += value;
      }
      messy.end_row();
    }
    canonicalize(context, messy);
    EXPECT_TRUE(messy == to_sparse(expected));

    messy.push(static_cast<std::int32_t>(cols), 1);
    messy.end_row();
    EXPECT_THAT([&] { canonicalize(context, messy); }, refuses_with("row 30"));
  }
}

}  // namespace
}  // namespace cellwarp::test
