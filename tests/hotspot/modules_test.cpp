#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "cellwarp/gene_modules.hpp"
#include "core/random.hpp"
#include "hotspot/linkage.hpp"
#include "stats/false_discovery.hpp"

namespace cellwarp {
namespace {

template <class Value>
Matrix<double> symmetric(Index size, const Value& value) {
  Matrix<double> matrix(size, size, 0);
  for (Index a = 0; a < size; ++a) {
    for (Index b = a + 1; b < size; ++b) {
      matrix(a, b) = matrix(b, a) = value(a, b);
    }
  }
  return matrix;
}

/// Merges the closest pair of clusters, found by averaging over their members each time.
std::vector<Merge> naive_linkage(const Matrix<double>& distances) {
  std::vector<std::vector<Index>> members;
  for (Index leaf = 0; leaf < distances.rows(); ++leaf) {
    members.push_back({leaf});
  }
  std::vector<Merge> merges;
  while (std::ssize(merges) + 1 < distances.rows()) {
    Merge best{.height = INFINITY};
    for (Index a = 0; a < std::ssize(members); ++a) {
      for (Index b = a + 1; b < std::ssize(members); ++b) {
        double sum = 0;
        for (const Index i : members[a]) {
          for (const Index j : members[b]) {
            sum += distances(i, j);
          }
        }
        const double pairs = std::ssize(members[a]) * std::ssize(members[b]);
        if (pairs > 0 && sum / pairs < best.height) {
          best = {a, b, sum / pairs, std::ssize(members[a]) + std::ssize(members[b])};
        }
      }
    }
    std::vector<Index> joined = std::exchange(members[best.left], {});
    std::ranges::copy(std::exchange(members[best.right], {}), std::back_inserter(joined));
    members.push_back(joined);
    merges.push_back(best);
  }
  return merges;
}

TEST(AverageLinkage, MatchesTheNaiveOne) {
  for (Index size = 0; size < 40; ++size) {
    Random random(size);
    const Matrix<double> distances =
        symmetric(size, [&](Index, Index) { return random.uniform(); });
    const std::vector<Merge> found = hotspot::average_linkage(distances);
    const std::vector<Merge> expected = naive_linkage(distances);
    ASSERT_EQ(found.size(), expected.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      ASSERT_EQ(std::tie(found[i].left, found[i].right, found[i].size),
                std::tie(expected[i].left, expected[i].right, expected[i].size));
      ASSERT_NEAR(found[i].height, expected[i].height, 1e-12);
    }
  }
}

class Modules : public ::testing::Test {
 protected:
  /// Genes 0-2 are a tight block, 3-5 a looser one, 6 is near both and 7 near nothing.
  const Matrix<double> blocks_ = symmetric(8, [](Index a, Index b) {
    if (b < 6) {
      return a / 3 != b / 3 ? 8 : (a < 3 ? 20 : 15) - 0.1 * b;
    }
    return b == 6 ? 6.0 : 0.0;
  });
  Context context_{{.device = "cpu"}};
};

TEST_F(Modules, CoreOnlyLeavesOutGenesBetweenModules) {
  const GeneModules core = find_modules(context_, blocks_, {.min_genes = 3});
  EXPECT_EQ(core.labels, (std::vector<Index>{1, 1, 1, 2, 2, 2, -1, -1}));
  EXPECT_EQ(core.count, 2);
  const GeneModules all = find_modules(context_, blocks_, {.min_genes = 3, .core_only = false});
  EXPECT_EQ(all.labels, (std::vector<Index>{1, 1, 1, 2, 2, 2, 2, -1}));
}

TEST_F(Modules, SizeAndThresholdDecideWhatIsAModule) {
  EXPECT_EQ(find_modules(context_, blocks_, {.min_genes = 4}).labels,
            (std::vector<Index>{1, 1, 1, 1, 1, 1, 1, -1}));
  EXPECT_EQ(find_modules(context_, blocks_, {.min_genes = 3, .z_threshold = 17}).count, 1);
  EXPECT_EQ(find_modules(context_, blocks_, {.min_genes = 1}).count, 0);
}

TEST_F(Modules, LinkagePutsBranchesAndTighterBranchesFirst) {
  std::vector<std::pair<Index, Index>> children;
  for (const Merge& merge : find_modules(context_, blocks_).linkage) {
    children.emplace_back(merge.left, merge.right);
  }
  EXPECT_EQ(children,
            (decltype(children){{0, 1}, {8, 2}, {3, 4}, {10, 5}, {9, 11}, {12, 6}, {13, 7}}));
}

TEST_F(Modules, ThresholdIsTheLeastZThatBenjaminiHochbergAccepts) {
  for (const double shift : {-1.0, 0.5, 1.0, 3.0}) {
    Random random(7);
    std::vector<double> pairs;
    const Matrix<double> z =
        symmetric(60, [&](Index, Index) { return pairs.emplace_back(shift + random.normal()); });
    std::vector<double> pvals;
    for (const double pair : pairs) {
      pvals.push_back(std::erfc(pair / std::sqrt(2)) / 2);
    }
    const std::vector<double> fdr = stats::benjamini_hochberg(pvals);
    double expected = std::ranges::max(pairs) + 1;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      expected = fdr[i] < 0.05 ? std::min(expected, pairs[i]) : expected;
    }
    EXPECT_EQ(find_modules(context_, z).z_threshold, expected);
  }
}

TEST_F(Modules, ADeepChainAndAllTiesAreNoTrouble) {
  const Matrix<double> chain = symmetric(1500, [](Index, Index b) { return 2000.0 - b; });
  EXPECT_THAT(find_modules(context_, chain).labels, ::testing::Each(1));
  const Matrix<double> ties = symmetric(50, [](Index, Index) { return 7.1; });
  EXPECT_EQ(find_modules(context_, ties).linkage.back().size, 50);
}

TEST_F(Modules, TooFewGenesGiveNoneAndBadInputIsRefused) {
  EXPECT_TRUE(find_modules(context_, Matrix<double>()).labels.empty());
  EXPECT_EQ(find_modules(context_, Matrix<double>(1, 1, 0)).labels, std::vector<Index>{-1});
  EXPECT_THROW(find_modules(context_, Matrix<double>(3, 3, NAN)), InputError);
  EXPECT_THROW(find_modules(context_, Matrix<double>(3, 2, 0)), InputError);
  EXPECT_THROW(find_modules(context_, blocks_, {.fdr_threshold = 0}), InputError);
}

}  // namespace
}  // namespace cellwarp
