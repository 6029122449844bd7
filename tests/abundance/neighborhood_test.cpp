#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "cellwarp/knn.hpp"
#include "cellwarp/neighborhoods.hpp"
#include "stats/count_models.hpp"
#include "stats/false_discovery.hpp"
#include "studies.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

constexpr Index dimensions = 6;

/// One cloud of cells for each of the tree's leaves, in the numbers that the tree model draws.
NeighborhoodStudy cell_study(const SampleDesign& design, double effect_on_first, double cells,
                             std::uint64_t seed) {
  const PopulationTree tree = lineage_tree(3, 2);
  Parameters parameters = quiet_parameters(tree, design, seed);
  parameters.effects(tree.leaf_node(0), design.values.cols()) = effect_on_first;
  const Matrix<double> counts = draw_study(tree, design, parameters, cells, seed).counts;

  NeighborhoodStudy study = {.design = design, .tree = tree};
  for (std::int32_t sample = 0; sample < counts.rows(); ++sample) {
    for (std::int32_t leaf = 0; leaf < counts.cols(); ++leaf) {
      const auto count = static_cast<std::size_t>(counts(sample, leaf));
      study.sample_of_cell.insert(study.sample_of_cell.end(), count, sample);
      study.leaf_of_cell.insert(study.leaf_of_cell.end(), count, leaf);
    }
  }
  std::mt19937_64 engine(seed);
  study.latent = Matrix<double>(std::ssize(study.leaf_of_cell), dimensions);
  for (Index cell = 0; cell < study.latent.rows(); ++cell) {
    for (double& coordinate : study.latent.row(cell)) {
      coordinate = std::normal_distribution<double>()(engine);
    }
    study.latent(cell, study.leaf_of_cell[cell]) += 8;
  }
  return study;
}

const Context& cpu() {
  static const Context context({.device = "cpu", .threads = 1});
  return context;
}

/// The cell nearest to the coordinate-wise median of a cell's neighbours, by brute force.
Index naive_centre(const Matrix<double>& points, std::span<const std::int32_t> neighbors) {
  std::vector<double> distances(points.rows(), 0);
  for (Index dimension = 0; dimension < points.cols(); ++dimension) {
    std::vector<double> values;
    for (const std::int32_t neighbor : neighbors) {
      values.push_back(points(neighbor, dimension));
    }
    std::ranges::sort(values);
    for (Index cell = 0; cell < points.rows(); ++cell) {
      distances[cell] += std::pow(points(cell, dimension) - values[values.size() / 2], 2);
    }
  }
  return std::ranges::min_element(distances) - distances.begin();
}

TEST(Neighborhoods, AreTheGraphNeighboursOfCentralCells) {
  const NeighborhoodStudy study = cell_study(case_control_design(6), 0, 150, 1);
  const NeighborhoodResult result = test_neighborhoods(cpu(), study, {.sampled_share = 1});
  const NeighborGraph graph = nearest_neighbors(cpu(), study.latent.view(), {.k = 21});
  std::set<Index> centres;
  std::vector<std::set<std::int32_t>> members(graph.points());
  for (std::int32_t cell = 0; cell < graph.points(); ++cell) {
    centres.insert(naive_centre(study.latent, graph.indices.row(cell)));
    for (const std::int32_t neighbor : graph.indices.row(cell)) {
      members[cell].insert({cell, neighbor});
      members[neighbor].insert(cell);
    }
  }
  ASSERT_EQ(result.neighborhoods.size(), centres.size());
  for (Index i = 0; i < result.counts.rows(); ++i) {
    const Neighborhood& neighborhood = result.neighborhoods[i];
    EXPECT_TRUE(centres.contains(neighborhood.index_cell));
    EXPECT_THAT(neighborhood.cells, ::testing::ElementsAreArray(members[neighborhood.index_cell]));
    EXPECT_EQ(neighborhood.radius, graph.distances(neighborhood.index_cell, 20));
    EXPECT_EQ(result.counts(i, 2), std::ranges::count_if(neighborhood.cells, [&](Index cell) {
                return study.sample_of_cell[cell] == 2;
              }));
  }
}

TEST(Neighborhoods, BelongToTheDeepestNodeWithMostOfTheirCells) {
  NeighborhoodStudy study = cell_study(case_control_design(6), 0, 400, 2);
  for (Index cell = 0; cell < study.latent.rows(); ++cell) {
    study.leaf_of_cell[cell] += study.leaf_of_cell[cell] == 0 ? static_cast<int>(cell % 2) : 0;
  }
  std::map<std::string, Index> nodes_of_first_cloud;
  for (const Neighborhood& neighborhood : test_neighborhoods(cpu(), study).neighborhoods) {
    const std::string& node = (*study.tree)[neighborhood.node].name;
    if (study.latent(neighborhood.index_cell, 0) > 4) {
      ++nodes_of_first_cloud[node];
    } else if (study.latent(neighborhood.index_cell, 3) > 4) {
      EXPECT_EQ(node, "P3");
    }
  }
  EXPECT_GT(nodes_of_first_cloud["L0"],
            5 * (nodes_of_first_cloud["P0"] + nodes_of_first_cloud["P1"]));
}

/// Each case keeps one in `thinning` of its cells.
void expect_calibration(const SampleDesign& design, Index thinning = 1) {
  constexpr int runs = 20;
  std::vector<NeighborhoodTests> results;
  for (int run = 0; run < runs; ++run) {
    NeighborhoodStudy study = cell_study(design, 0, 150, run);
    for (Index cell = 0; cell < study.latent.rows(); ++cell) {
      if (design.values(study.sample_of_cell[cell], 0) == 1 && cell % thinning != 0) {
        study.sample_of_cell[cell] = -1;
      }
    }
    results.push_back(test_neighborhoods(cpu(), study).tests[0]);
  }
  for (const auto kind : {&NeighborhoodTests::versus_total, &NeighborhoodTests::versus_parent}) {
    double tests = 0;
    double small = 0;
    int runs_with_calls = 0;
    for (const NeighborhoodTests& result : results) {
      bool called = false;
      for (const NeighborhoodTest& test : result.*kind) {
        tests += 1;
        small += test.log_p < std::log(0.05) ? 1 : 0;
        called |= test.fdr <= 0.05;
      }
      runs_with_calls += called ? 1 : 0;
    }
    EXPECT_LT(small / tests, 0.06);
    EXPECT_GT(small / tests, 0.02);
    EXPECT_LE(runs_with_calls, 2);
  }
}

TEST(Neighborhoods, AreCalibratedOnNullData) {
  expect_calibration(case_control_design(12));
}

TEST(Neighborhoods, AreCalibratedWhenOneGroupHasFewerCells) {
  expect_calibration(case_control_design(12), 4);
}

TEST(Neighborhoods, AreCalibratedWithinAndBetweenDonors) {
  SampleDesign paired = case_control_design(16);
  SampleDesign nested = paired;
  for (Index sample = 0; sample < 16; ++sample) {
    paired.donors.push_back(std::to_string(sample / 2));
    nested.donors.push_back(std::to_string(sample % 8));
  }
  expect_calibration(paired);
  expect_calibration(nested);
}

TEST(Neighborhoods, RefuseAHypothesisThatRepeatsLeaveUntestable) {
  NeighborhoodStudy study = cell_study(case_control_design(8), 0, 100, 1);
  study.design.donors = {"a", "b", "a", "b", "a", "b", "a", "b"};
  EXPECT_THAT([&] { test_neighborhoods(cpu(), study); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("'case' can be tested")));
}

TEST(Neighborhoods, TestSeveralCoefficientsAtOnce) {
  SampleDesign design = follow_up_design(8, 6);
  design.donors.clear();
  NeighborhoodOptions options = {.hypotheses = {{"both", Matrix<double>(2, 2, 1)}}};
  options.hypotheses[0].weights(0, 1) = 0;
  const NeighborhoodStudy study = cell_study(design, 2, 200, 1);
  const NeighborhoodResult first = test_neighborhoods(cpu(), study, options);
  options.hypotheses[0].weights(1, 0) = -3;
  const NeighborhoodResult second = test_neighborhoods(cpu(), study, options);
  for (Index i = 0; i < first.counts.rows(); ++i) {
    EXPECT_NEAR(first.tests[0].versus_total[i].log_p, second.tests[0].versus_total[i].log_p, 0.02);
    EXPECT_TRUE(std::isnan(first.tests[0].versus_total[i].log_fold_change));
  }
}

class NeighborhoodsOnDevice : public DeviceTest {};

TEST_P(NeighborhoodsOnDevice, FindAPlantedChangeWhichItsParentExplains) {
  const NeighborhoodStudy study = cell_study(case_control_design(12), 2.5, 250, 3);
  const NeighborhoodResult result = test_neighborhoods(context(), study);
  const NeighborhoodResult expected =
      test_neighborhoods(Context({.device = "cpu", .threads = 3}), study);
  ASSERT_EQ(result.counts, expected.counts);
  double planted = 0;
  double called = 0;
  double change = 0;
  for (Index i = 0; i < result.counts.rows(); ++i) {
    const NeighborhoodTest& test = result.tests[0].versus_total[i];
    EXPECT_NEAR(test.log_p, expected.tests[0].versus_total[i].log_p, device() == "cpu" ? 0 : 1e-5);
    EXPECT_GT(result.tests[0].versus_parent[i].fdr, 0.05);
    if (result.neighborhoods[i].node == study.tree->leaf_node(0)) {
      planted += 1;
      called += test.fdr <= 0.05 ? 1 : 0;
      change += test.log_fold_change;
    }
  }
  EXPECT_GT(called / planted, 0.7);
  EXPECT_NEAR(change / planted, 2.2, 0.6);
}

INSTANTIATE_ON_ALL_DEVICES(NeighborhoodsOnDevice);

TEST(SpatialFdr, WeightsTheRanks) {
  const std::vector<double> p_values = {0.04, 0.01, std::nan(""), 0.5};
  const std::vector<double> weights = {3, 1, 100, 4};
  const std::vector<double> adjusted = stats::benjamini_hochberg(p_values, weights);
  EXPECT_DOUBLE_EQ(adjusted[0], 0.08);
  EXPECT_DOUBLE_EQ(adjusted[1], 0.08);
  EXPECT_DOUBLE_EQ(adjusted[3], 0.5);
}

TEST(CountModels, ProfilesPeakAtThePlantedDispersion) {
  constexpr Index samples = 4000;
  std::mt19937_64 engine(1);
  Matrix<float> counts(1, samples);
  for (float& count : counts.values()) {
    const double mean = std::gamma_distribution<double>(1 / 0.27, 50 * 0.27)(engine);
    count = static_cast<float>(std::poisson_distribution<int>(mean)(engine));
  }
  const Matrix<double> design(samples, 1, 1);
  const Matrix<double> log_offsets(1, samples, 0);
  stats::CountModels models(cpu(), counts, design, log_offsets);
  const double best = stats::best_dispersion(models.dispersion_profiles().row(0));
  EXPECT_NEAR(best, 0.27, 0.02);
  const auto profile = [&](double dispersion) {
    const CountFit fit = models.fit(std::span(&dispersion, 1))[0];
    return fit.log_likelihood - fit.log_determinant / 2;
  };
  EXPECT_GT(profile(best), std::max(profile(best * 1.02), profile(best / 1.02)));
}

}  // namespace
}  // namespace cellwarp::test
