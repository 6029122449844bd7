// The default label of a region is a test: it keeps its level, and finds what was planted.

#include <gtest/gtest.h>

#include <boost/math/distributions/binomial.hpp>
#include <cmath>

#include "cellwarp/walk.hpp"
#include "planted_study.hpp"
#include "stats/binomial_tail.hpp"

namespace cellwarp::test {
namespace {

/// The share of the regions from `begin` to `end` of which `holds` is true.
template <class Holds>
double share(const WalkResult& result, Index begin, Index end, const Holds& holds) {
  double count = 0;
  for (Index region = begin; region < end; ++region) {
    count += holds(result.regions.labels[region], region) ? 1 : 0;
  }
  return count / static_cast<double>(end - begin);
}

/// Checks the last `count` regions, which are open regardless of type.
void expect_calibrated(const WalkResult& result, Index count, const std::string& name) {
  const Index end = std::ssize(result.regions.labels);
  const auto below = [&](double level) {
    return share(result, end - count, end,
                 [&](const RegionLabel& label, Index) { return label.log_pval < std::log(level); });
  };
  const double labelled = share(result, end - count, end,
                                [](const RegionLabel& label, Index) { return label.label >= 0; });
  ::testing::Test::RecordProperty(name, std::to_string(labelled));
  EXPECT_EQ(labelled, below(0.05));
  EXPECT_LE(labelled, 0.05) << name;
  EXPECT_GE(labelled, 0.005) << name;
  EXPECT_LE(below(0.005), 0.005 + 2 * std::sqrt(0.005 / count)) << name;
}

const Context& cpu() {
  static const Context context({.device = "cpu"});
  return context;
}

TEST(RegionTest, KeepsItsLevelWhereThePublishedRuleDoesNot) {
  constexpr Index nulls = 3000;
  PlantedStudy study(
      {.cells = 1200, .levels = 4, .markers_per_type = 30, .broad_peaks = nulls, .rate = 0.01});
  const WalkResult tree = walk(cpu(), study.data);
  expect_calibrated(tree, nulls, "tree");
  const Index end = std::ssize(study.peak_nodes);
  EXPECT_GT(share(tree, end - nulls, end,
                  [](const RegionLabel& label, Index) { return label.tree_top >= 0; }),
            0.2);

  study.data.label_sets[0].tree.reset();
  expect_calibrated(walk(cpu(), study.data), nulls, "flat");
  expect_calibrated(walk(cpu(), study.data, {.graph = CellGraphKind::knn}), nulls, "knn");
}

TEST(RegionTest, KeepsItsLevelWhenTypesDifferInDepthAndPeaksSaturate) {
  constexpr Index nulls = 1000;
  const PlantedStudy study({.cells = 4000,
                            .levels = 3,
                            .markers_per_type = 10,
                            .peaks_per_node = 0,
                            .broad_peaks = nulls,
                            .rate = 0.02,
                            .depth_trend = 2});
  const WalkResult result = walk(cpu(), study.data);
  expect_calibrated(result, nulls, "unequal_depths");
  const Index end = std::ssize(study.peak_nodes);
  EXPECT_GT(share(result, end - nulls, end,
                  [](const RegionLabel& label, Index) { return label.binomial_label >= 0; }),
            0.05);
}

TEST(RegionTest, DoesNotLabelMarkerPeaksInDataWithoutCellTypes) {
  const PlantedStudy study({.cells = 2000,
                            .levels = 3,
                            .markers_per_type = 60,
                            .peaks_per_node = 0,
                            .broad_peaks = 1000,
                            .rate = 0.1,
                            .fold = 1});
  for (const CellGraphKind graph : {CellGraphKind::jaccard, CellGraphKind::knn}) {
    const WalkResult result = walk(cpu(), study.data, {.graph = graph});
    const double labelled = share(result, 0, study.marker_peaks,
                                  [](const RegionLabel& label, Index) { return label.label >= 0; });
    const double by_fixed_labels =
        share(result, 0, study.marker_peaks,
              [](const RegionLabel& label, Index) { return label.binomial_label >= 0; });
    RecordProperty(graph == CellGraphKind::knn ? "knn" : "jaccard",
                   std::to_string(labelled) + " against " + std::to_string(by_fixed_labels));
    EXPECT_LE(labelled, 0.05);
    EXPECT_GT(by_fixed_labels, 0.3);
  }
}

TEST(RegionTest, FindsPlantedNodesAtLeastAsOftenAsTheBinomialTest) {
  const PlantedStudy study({.cells = 2000,
                            .levels = 4,
                            .markers_per_type = 40,
                            .peaks_per_node = 40,
                            .broad_peaks = 600,
                            .rate = 0.015});
  const WalkResult result = walk(cpu(), study.data);
  const auto found = [&](NodeId RegionLabel::* rule) {
    return share(result, study.marker_peaks, study.marker_peaks + 30 * 40,
                 [&](const RegionLabel& label, Index region) {
                   return result.nodes.name_of(label.*rule) == study.peak_nodes[region];
                 });
  };
  RecordProperty("found", std::to_string(found(&RegionLabel::label)) + " against " +
                              std::to_string(found(&RegionLabel::binomial_label)));
  EXPECT_GE(found(&RegionLabel::label), found(&RegionLabel::binomial_label));
  EXPECT_GT(found(&RegionLabel::label), 0.85);
  EXPECT_GT(found(&RegionLabel::label), found(&RegionLabel::tree_top));
}

TEST(BinomialTail, MatchesBoostAndFindsTheAttainedLevel) {
  const std::vector<double> factorials = stats::log_factorials(400);
  for (const Index trials : {1, 7, 400}) {
    for (const double probability : {0.003, 0.25, 0.9}) {
      const stats::BinomialTail tail(factorials, trials, probability);
      const boost::math::binomial exact(trials, probability);
      double attained = 0;
      for (Index count = trials; count > 0; --count) {
        const double expected = cdf(complement(exact, count - 1));
        if (expected > 1e-300) {
          ASSERT_NEAR(tail.log_tail(count), std::log(expected), 1e-9);
        }
        attained = expected <= 0.01 ? expected : attained;
      }
      EXPECT_NEAR(tail.attained_share(std::log(0.01)), attained / 0.01, 1e-9);
    }
  }
  EXPECT_NEAR(stats::BinomialTail(factorials, 400, 0.003).log_tail(400), 400 * std::log(0.003),
              1e-9);
}

}  // namespace
}  // namespace cellwarp::test
