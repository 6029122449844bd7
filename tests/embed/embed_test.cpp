#include "cellwarp/embed.hpp"

#include <gmock/gmock.h>

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "cellwarp/knn.hpp"
#include "core/random_matrix.hpp"
#include "embed/feature_ranking.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr Index cell_types = 4;

/// The first 40 features are markers, 10 for each type. Cell i has the type i % 4.
SparseMatrix planted_counts(Index cells, Index features) {
  Random random(3);
  SparseMatrix counts{.cols = features};
  for (Index cell = 0; cell < cells; ++cell) {
    const double depth = 0.5 + random.uniform();
    for (std::int32_t feature = 0; feature < features; ++feature) {
      const bool marker = feature < 40;
      const double level = !marker                                     ? 0.1 + feature % 97 / 60.0
                           : feature % cell_types == cell % cell_types ? 4
                                                                       : 0.05;
      float count = 0;
      for (double time = -std::log(random.uniform()); time < level * depth; ++count) {
        time -= std::log(random.uniform());
      }
      if (count > 0) {
        counts.push(feature, count);
      }
    }
    counts.end_row();
  }
  return counts;
}

/// The matrix that is decomposed, made densely in float64 from the documented formulas.
Eigen::MatrixXd naive_matrix(const SparseMatrix& counts, const std::vector<Index>& features,
                             const EmbedOptions& options) {
  Eigen::ArrayXXd dense = Eigen::ArrayXXd::Zero(counts.rows(), counts.cols);
  for (Index cell = 0; cell < counts.rows(); ++cell) {
    for (Index at = counts.offsets[cell]; at < counts.offsets[cell + 1]; ++at) {
      dense(cell, counts.indices[at]) = options.binarize ? 1 : counts.values[at];
    }
  }
  const Eigen::ArrayXd factors = options.target_sum / dense.rowwise().sum().max(1);
  Eigen::MatrixXd matrix(counts.rows(), features.size());
  for (Index j = 0; j < matrix.cols(); ++j) {
    const Eigen::ArrayXd raw = dense.col(features[j]);
    if (options.method == EmbedMethod::lsi) {
      matrix.col(j) = (raw * factors / raw.mean()).log1p();
      continue;
    }
    Eigen::ArrayXd values = options.normalized ? raw : (raw * factors).log1p().eval();
    if (options.scale) {
      values -= values.mean();
      values /= std::sqrt(values.square().sum() / static_cast<double>(values.size() - 1));
      values = values.min(options.max_value).max(-options.max_value);
    }
    matrix.col(j) = values - values.mean();
  }
  return matrix;
}

void expect_dense_decomposition(const Context& context, const SparseMatrix& counts,
                                const EmbedOptions& options) {
  const Embedding found = embed(context, MemoryCounts(counts.view(), Axis::cells), options);
  const Eigen::MatrixXd matrix = naive_matrix(counts, found.features, options);
  const Eigen::MatrixXd gram = matrix.transpose() * matrix;
  const Eigen::VectorXd values =
      Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>(gram, Eigen::EigenvaluesOnly)
          .eigenvalues()
          .reverse();
  const Index skipped = options.method == EmbedMethod::lsi && !options.keep_first ? 1 : 0;
  const auto column = [](const Matrix<float>& from, Index j) -> Eigen::VectorXd {
    using Strided = Eigen::Map<const Eigen::VectorXf, 0, Eigen::InnerStride<>>;
    return Strided(&from(0, j), from.rows(), Eigen::InnerStride<>(from.cols())).cast<double>();
  };

  for (Index j = 0; j < found.scores.cols(); ++j) {
    SCOPED_TRACE(j);
    const double value = values[j + skipped];
    const double slack = 1e-4 * value + 2e-6 * values[0];
    const Eigen::VectorXd loading = column(found.loadings, j);
    ASSERT_NEAR(found.variances[j] * static_cast<double>(counts.rows() - 1), value, slack);
    ASSERT_NEAR(found.variance_shares[j], value / gram.trace(), slack / gram.trace());
    ASSERT_LE((gram * loading - value * loading).norm(), slack);
    ASSERT_LE((matrix * loading - column(found.scores, j)).norm(), 1e-5 * std::sqrt(values[0]));
    ASSERT_GE(loading.maxCoeff(), -loading.minCoeff());
  }
}

using EmbedOnDevice = test::DeviceTest;

TEST_P(EmbedOnDevice, PcaMatchesADenseDecomposition) {
  expect_dense_decomposition(context(), planted_counts(300, 260),
                             {.components = 12, .features = 200});
}

TEST_P(EmbedOnDevice, NormalisedValuesAreDecomposedAsTheyAre) {
  SparseMatrix values = planted_counts(120, 100);
  std::ranges::for_each(values.values, [](float& value) { value = std::log(value / 1.5F); });
  expect_dense_decomposition(context(), values,
                             {.components = 4, .features = 60, .normalized = true});
}

TEST_P(EmbedOnDevice, LsiMatchesADenseDecomposition) {
  expect_dense_decomposition(context(), planted_counts(170, 240),
                             {.method = EmbedMethod::lsi, .components = 9});
}

INSTANTIATE_ON_ALL_DEVICES(EmbedOnDevice);

class Embed : public ::testing::Test {
 protected:
  Embedding run(const SparseMatrix& counts, const EmbedOptions& options = {}) const {
    return embed(context, MemoryCounts(counts.view(), Axis::cells), options);
  }
  std::string refusal(const SparseMatrix& counts, const EmbedOptions& options = {}) const {
    try {
      run(counts, options);
    } catch (const InputError& error) {
      return error.what();
    }
    return "accepted";
  }

  Context context{{.device = "cpu", .threads = 1}};
};

TEST_F(Embed, FollowsEachOption) {
  const SparseMatrix counts = planted_counts(400, 300);
  expect_dense_decomposition(context, counts, {});
  expect_dense_decomposition(context, counts, {.target_sum = 50, .scale = true, .max_value = 1.2});
  expect_dense_decomposition(context, counts, {.components = 3, .binarize = true});
  expect_dense_decomposition(
      context, counts,
      {.method = EmbedMethod::lsi, .features = 100, .binarize = true, .keep_first = true});
}

TEST_F(Embed, HandlesEveryShapeOfSmallMatrix) {
  for (const auto& [cells, features] :
       {std::pair{2, 60}, {5, 90}, {40, 3}, {17, 17}, {90, 260}, {9000, 45}}) {
    SCOPED_TRACE(::testing::Message() << cells << " x " << features);
    expect_dense_decomposition(context, planted_counts(cells, features), {});
    expect_dense_decomposition(context, planted_counts(cells, features),
                               {.method = EmbedMethod::lsi});
  }
  EXPECT_EQ(run(planted_counts(5, 90)).scores.cols(), 4);
  EXPECT_THAT(context.log().notices, ::testing::Contains(HasSubstr("only 4 of the 50")));
}

TEST_F(Embed, HandlesRepeatedAndEmptyCells) {
  const SparseMatrix three = planted_counts(3, 200);
  for (const Index cells : {60, 400}) {
    SparseMatrix counts{.cols = three.cols};
    for (Index cell = 0; cell < cells; ++cell) {
      for (Index at = three.offsets[cell % 3]; cell > 0 && at < three.offsets[cell % 3 + 1]; ++at) {
        counts.push(three.indices[at], three.values[at]);
      }
      counts.end_row();
    }
    const Embedding found = run(counts, {.components = 20});
    EXPECT_NEAR(std::reduce(found.variance_shares.begin(), found.variance_shares.end()), 1, 1e-5);
    expect_dense_decomposition(context, counts, {.components = 20});
  }
  EXPECT_THAT(context.log().notices,
              ::testing::Contains(HasSubstr("1 of 60 cells have no counts")));
}

TEST_F(Embed, FindsPlantedMarkersAndTypes) {
  const Embedding found = run(planted_counts(400, 3000), {.components = 5, .features = 150});
  EXPECT_EQ(found.features.size(), 150U);
  EXPECT_EQ(found.features[39], 39) << "all markers are chosen";
  const NeighborGraph graph = nearest_neighbors(context, found.scores.view(), {.k = 1});
  for (Index cell = 0; cell < graph.points(); ++cell) {
    ASSERT_EQ(graph.indices(cell, 0) % cell_types, cell % cell_types);
  }
}

TEST_F(Embed, GivesEqualBitsForAnyThreadsOrientationAndBudget) {
  const SparseMatrix counts = planted_counts(17'000, 120);
  const MemoryCounts by_cells(counts.view(), Axis::cells);
  const MemoryCounts by_features(load_counts(context, by_cells, Axis::features), Axis::features);
  const EmbedOptions options{.components = 8, .features = 70, .scale = true};
  const Embedding expected = embed(context, by_cells, options);

  // Too little room for any chunk, so all are read from the scratch file.
  const Index occupied = context.memory_budget() - context.memory_available();
  const Context tight(
      {.device = "cpu", .threads = 3, .memory_bytes = occupied + (Index{64} << 20)});
  EXPECT_TRUE(embed(tight, by_cells, options).scores == expected.scores);
  EXPECT_TRUE(embed(tight, by_features, options).scores == expected.scores);
}

TEST_F(Embed, RefusesWhatCannotBeEmbedded) {
  SparseMatrix counts = planted_counts(20, 50);
  EXPECT_THAT(refusal(counts, {.components = 0}), HasSubstr("1 to 1000"));
  EXPECT_THAT(refusal(counts, {.target_sum = 0}), HasSubstr("target sum"));
  counts.values[counts.offsets[3]] = -2;
  EXPECT_THAT(refusal(counts), HasSubstr("cell 4 has the count -2"));
  EXPECT_THAT(refusal(planted_counts(1, 50)), HasSubstr("at least 2 cells"));
  EXPECT_THAT(refusal(random_sparse_counts(9, 5, 1, 1, Random(1))), HasSubstr("nothing to embed"));
}

TEST(FeatureRanking, StandardizesDispersionsWithinBinsOfTheMean) {
  // Over 11 cells: three genes of mean 1 and variances 1, e and e^2, a lone one, and two constants.
  const auto gene = [](double mean, double variance) {
    return embedding::Moments{11 * mean, 10 * variance + 11 * mean * mean};
  };
  const std::vector<embedding::Moments> genes = {
      gene(1, 1), gene(1, std::exp(1)), gene(1, std::exp(2)), gene(50, 70), gene(1, 0), gene(0, 0)};
  const std::vector<double> scores = embedding::rank_by_dispersion(genes, 11).scores;
  const double expected[] = {-1, 0, 1, 1, NAN, NAN};
  EXPECT_THAT(scores, ::testing::Pointwise(::testing::NanSensitiveDoubleNear(1e-12), expected));
  EXPECT_THAT(embedding::highest_scores(scores, 3), ElementsAre(1, 2, 3));
  EXPECT_THAT(embedding::highest_scores(scores, 9), ElementsAre(0, 1, 2, 3));
}

}  // namespace
}  // namespace cellwarp
