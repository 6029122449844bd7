#include <gtest/gtest.h>

#include <iostream>

#include "cellwarp/dataset.hpp"
#include "cellwarp/hotspot.hpp"
#include "core/random.hpp"
#include "hotspot/ring_study.hpp"
#include "support/files.hpp"
#include "support/naive_residuals.hpp"

namespace cellwarp::test {
namespace {

/// What the two tests call over several runs.
struct Calls {
  void add(std::span<const GeneAutocorrelation> genes) {
    ++runs;
    for (const GeneAutocorrelation& gene : genes) {
      calibrated += gene.calibrated.fdr < 0.05 ? 1 : 0;
      hotspot += gene.hotspot.fdr < 0.05 ? 1 : 0;
      tested += gene.status == GeneStatus::ok ? 1 : 0;
      below_5_percent += gene.calibrated.pval < 0.05 ? 1 : 0;
      below_1_permille += gene.calibrated.pval < 0.001 ? 1 : 0;
    }
  }

  void expect_calibrated(const std::string& what) const {
    std::cout << what << ": " << calibrated / runs
              << " false genes a run (Hotspot's test: " << hotspot / runs
              << "); P < 0.05: " << below_5_percent / tested
              << "; P < 0.001: " << below_1_permille / tested << "\n";
    EXPECT_LT(calibrated / runs, 1) << what;
    EXPECT_LT(below_5_percent / tested, 0.065) << what;
    EXPECT_LT(below_1_permille / tested, 0.003) << what;
  }

  double runs = 0;
  double calibrated = 0;
  double hotspot = 0;
  double tested = 0;
  double below_5_percent = 0;
  double below_1_permille = 0;
};

/// Moves the cells over the graph, each among the `block` nearest in depth.
SparseMatrix shuffle_cells(SparseView weights, const Vector& depth, Index block, Random random) {
  std::vector<std::int32_t> by_depth(depth.size());
  std::iota(by_depth.begin(), by_depth.end(), 0);
  std::ranges::stable_sort(by_depth, {}, [&](std::int32_t cell) { return depth[cell]; });
  std::vector<std::int32_t> moved = by_depth;
  for (Index first = 0; first < weights.rows; first += block) {
    random.shuffle(moved.data() + first, std::min(block, weights.rows - first));
  }
  std::vector<std::int32_t> place_of(depth.size());
  std::vector<std::int32_t> cell_at(depth.size());
  for (std::size_t i = 0; i < depth.size(); ++i) {
    place_of[moved[i]] = by_depth[i];
    cell_at[by_depth[i]] = moved[i];
  }

  SparseMatrix shuffled{.cols = weights.cols};
  for (const std::int32_t place : place_of) {
    for (Index entry = weights.offsets[place]; entry < weights.offsets[place + 1]; ++entry) {
      shuffled.push(cell_at[weights.indices[entry]], weights.values[entry]);
    }
    shuffled.end_row();
  }
  return shuffled;
}

class Calibration : public ::testing::Test {
 protected:
  Calls shuffled_calls(const CountSource& counts, SparseView weights, NullModel model,
                       const Vector& depth, Index block, int runs) const {
    Calls calls;
    for (int run = 0; run < runs; ++run) {
      const CellGraph graph(context_, shuffle_cells(weights, depth, block, Random(5, run)));
      calls.add(autocorrelation(context_, counts, graph, {model, depth}));
    }
    return calls;
  }

  Context context_{{.device = "cpu", .threads = 1}};
};

TEST_F(Calibration, HoldsOnRealCellsShuffledFreelyAndWithinDepthAndKeepsMostDiscoveries) {
  SKIP_WITHOUT_REFERENCE();
  const Dataset dataset(context_, reference_file("hotspot/pbmc/counts.h5ad"));
  const MemoryCounts counts(load_counts(context_, dataset.counts(), Axis::features),
                            Axis::features);
  const Vector depth = dataset.cell_column("total_counts").numbers();
  const SparseMatrix weights = unit_weights(
      neighbor_distances(nearest_neighbors(context_, dataset.embedding<double>("X_pca")), 30));

  for (const auto& [name, model] : {std::pair{"danb", NullModel::danb},
                                    {"bernoulli", NullModel::bernoulli},
                                    {"normal", NullModel::normal}}) {
    const Calls free = shuffled_calls(counts, weights, model, depth, weights.rows(), 40);
    const Calls by_depth = shuffled_calls(counts, weights, model, depth, 40, 40);
    free.expect_calibrated(std::string(name) + ", shuffled");
    by_depth.expect_calibrated(std::string(name) + ", shuffled within depth");
    EXPECT_GT(free.below_5_percent / free.tested, 0.035);

    Calls real;
    real.add(autocorrelation(context_, counts, CellGraph(context_, weights), {model, depth}));
    std::cout << name << ": " << real.calibrated << " genes (Hotspot's test: " << real.hotspot
              << ")\n";
    if (model == NullModel::danb) {
      EXPECT_GT(free.hotspot / free.runs, 30);
      EXPECT_GT(by_depth.hotspot / by_depth.runs, 100);
      EXPECT_GT(real.calibrated, 0.7 * real.hotspot);
    }
    EXPECT_GT(real.calibrated, 500);
  }
}

TEST_F(Calibration, HoldsWhereDepthFollowsTheGraphAndCountsDoNotScaleWithIt) {
  RingStudy study({.cells = 3000, .genes = 600, .least_mean = 0.003, .depth_trend = 1});
  for (double& depth : study.depth) {
    depth = std::pow(depth, 0.7);
  }
  for (const NullModel model : all_null_models) {
    const Calls calls = shuffled_calls(study.counts(), study.weights, model, study.depth, 30, 12);
    calls.expect_calibrated("model " + std::to_string(static_cast<int>(model)));
    EXPECT_TRUE(model != NullModel::danb || calls.hotspot / calls.runs > 20);
  }

  Calls kept;
  kept.add(autocorrelation(context_, study.counts(), CellGraph(context_, study.weights),
                           study.model(), {.project_depth = false}));
  EXPECT_GT(kept.calibrated, 20);
}

TEST_F(Calibration, HoldsUnderTheNormalModelWhereAFewDeepCellsHoldMostOfTheVariance) {
  constexpr Index cells = 30'000;
  Random random(8);
  Matrix<double> places(cells, 2);
  Vector depth;
  for (Index cell = 0; cell < cells; ++cell) {
    places(cell, 0) = random.normal();
    places(cell, 1) = random.normal();
    depth.push_back(std::exp(1.3 * places(cell, 0) + 0.18 * random.normal()));
  }
  SparseMatrix genes{.cols = cells};
  for (Index gene = 0; gene < 400; ++gene) {
    for (std::int32_t cell = 0; cell < cells; ++cell) {
      genes.push(cell, static_cast<float>(depth[cell] * (1 + random.uniform())));
    }
    genes.end_row();
  }
  const CellGraph graph(context_,
                        unit_weights(neighbor_distances(nearest_neighbors(context_, places), 30)));
  Calls calls;
  calls.add(autocorrelation(context_, MemoryCounts(genes.view(), Axis::features), graph,
                            {NullModel::normal, depth}));
  calls.expect_calibrated("deep cells");
}

TEST_F(Calibration, HoldsForGenesInAFewOfManyCells) {
  const Index cells = 200'000;
  const RingStudy study({.cells = cells, .genes = 0, .k = 3});
  SparseMatrix genes{.cols = cells};
  Random random(3);
  for (Index gene = 0; gene < 300; ++gene) {
    for (Index cell = random.below(cells / 2); cell < cells; cell += 1 + random.below(cells / 2)) {
      genes.push(static_cast<std::int32_t>(cell), 1);
    }
    genes.end_row();
  }
  Calls calls;
  calls.add(autocorrelation(context_, MemoryCounts(genes.view(), Axis::features),
                            CellGraph(context_, study.weights), study.model()));
  calls.expect_calibrated("rare genes");
}

TEST_F(Calibration, HoldsWithinBatchesThatDifferInEveryGene) {
  Calls ignored;
  Calls projected;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const RingStudy study({.cells = 2400,
                           .genes = 400,
                           .least_mean = 0.01,
                           .greatest_mean = 2,
                           .depth_trend = 0.5,
                           .batches = 8,
                           .seed = seed});
    const CellGraph graph(context_, study.weights);
    const Column batch("batch", Factor{numbered("b", 8), study.batch});
    ignored.add(autocorrelation(context_, study.counts(), graph, study.model()));
    projected.add(
        autocorrelation(context_, study.counts(), graph, study.model(), {.covariates = {batch}}));
  }
  EXPECT_GT(ignored.calibrated / ignored.runs, 300);
  projected.expect_calibrated("batches");
  EXPECT_GT(projected.below_5_percent / projected.tested, 0.025);
}

TEST_F(Calibration, ANumericCovariateRemovesItsOwnPatternOnly) {
  const RingStudy study({.cells = 1500, .genes = 24, .programs = 3});
  Vector in_first_arc;
  for (const double angle : study.angles) {
    in_first_arc.push_back(angle < 2.0943 ? 1e9 + 1 : 1e9);
  }
  const auto genes = autocorrelation(context_, study.counts(), CellGraph(context_, study.weights),
                                     study.model(), {.covariates = {Column("arc", in_first_arc)}});
  for (Index gene = 0; gene < 24; ++gene) {
    EXPECT_EQ(genes[gene].calibrated.pval < 1e-15, gene >= 8) << gene;
  }
}

}  // namespace
}  // namespace cellwarp::test
