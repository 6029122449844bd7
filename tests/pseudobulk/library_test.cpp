#include <Eigen/Core>
#include <cmath>
#include <numeric>

#include "cellwarp/covariates.hpp"
#include "cellwarp/pseudobulk.hpp"
#include "core/random.hpp"
#include "pseudobulk/normalization.hpp"
#include "support/counts.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using Names = std::vector<std::string>;

Names donor_names(Index count) {
  Names names;
  for (Index i = 0; i < count; ++i) {
    names.push_back("d" + std::to_string(100 + i));
  }
  return names;
}

TEST(Pseudobulk, SortsSamplesAndLeavesOutUnlabelledCells) {
  const Context context({.device = "cpu"});
  Matrix<float> counts(5, 2);
  std::iota(counts.values().begin(), counts.values().end(), 1);
  const Factor donors{{"7", "007", "unused"}, {0, 1, 0, Factor::missing, 0}};
  const Factor types{{"T", "B"}, {0, 0, 0, 0, 1}};
  const Pseudobulk result =
      pseudobulk(context, MemoryCounts(to_sparse(counts), Axis::cells), donors, types);
  EXPECT_THAT(result.sums.values(), ElementsAre(9, 10, 3, 4, 6, 8));
  EXPECT_THAT(result.cell_types(), ElementsAre("B", "T"));
  EXPECT_THAT(result.samples[2], ::testing::FieldsAre("T", "7", 2, 14));
  EXPECT_EQ(context.log().dropped.at("cells_in_no_sample"), 1);

  const std::vector<Column> varying = {Column("batch", {1.0, 1.0, 2.0, 1.0, NAN})};
  EXPECT_THAT([&] { donor_columns(donors, column_table(varying, 5)).column("batch"); },
              refuses_with("both '1' and '2' in donor '7'"));
}

TEST(Tmm, UndoesAChangeOfComposition) {
  // The second library is the first at twice the depth, plus a few genes that take half of it.
  std::vector<double> plain(200);
  std::iota(plain.begin(), plain.end(), 10);
  const double size = std::accumulate(plain.begin(), plain.end(), 0.0);
  std::vector<double> skewed;
  for (const double count : plain) {
    skewed.push_back(2 * count + (skewed.size() < 4 ? size / 2 : 0));
  }
  const std::vector<Library> libraries = {{plain, size}, {skewed, 4 * size}};
  EXPECT_THAT(tmm_factors(2, libraries),
              ElementsAre(DoubleNear(std::sqrt(2), 1e-12), DoubleNear(std::sqrt(0.5), 1e-12)));

  const std::vector<double> first = {5, 0, 0, 0, 0};
  const std::vector<double> last = {0, 0, 0, 0, 5};
  EXPECT_THAT(tmm_factors(1, std::vector<Library>{{first, 5}, {last, 5}}), ElementsAre(1, 1));
}

TEST(InverseNormalTransform, AveragesTiedRanks) {
  std::vector<double> values = {9, 0, 0, 0, 5, 2, 2};
  inverse_normal_transform(1, {values.data(), 1, 7});
  const std::vector<double> ranks = {7, 2, 2, 2, 6, 4.5, 4.5};
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    EXPECT_NEAR(std::erfc(-values[i] / std::sqrt(2)) / 2, ranks[i] / 8, 1e-14);
  }
}

TEST(LocateFeatures, SortsByPositionAndNeverGuesses) {
  const Context context({.device = "cpu"});
  const std::vector<Gene> genes = {{"a", "TWICE", {"2", 100, 200}, true},
                                   {"b", "TWICE", {"2", 10, 20}},
                                   {"c", "C", {"1", 0, 5}},
                                   {"d", "D", {"1", 7, 9}}};
  const Features features{.names = {"C", "a", "TWICE", "absent", "b", "D", "D"}};
  const std::vector<LocatedFeature> located = locate_features(context, features, genes);
  ASSERT_EQ(located.size(), 3U);
  EXPECT_THAT(located[0].phenotype, ::testing::FieldsAre("b", "2", 11, 11, "", ""));
  EXPECT_THAT(located[1].phenotype, ::testing::FieldsAre("a", "2", 200, 200, "", ""));
  EXPECT_EQ(located[2].feature, 0);
  EXPECT_EQ(context.log().dropped.at("genes_ambiguous"), 3);
  EXPECT_EQ(locate_features(context, features, genes, WindowAnchor::gene_body)[1].phenotype.start,
            101);
  EXPECT_THAT([&] { locate_features(context, {.names = {"x"}}, genes); },
              refuses_with("The counts have 'x'"));
}

using Components = DeviceTest;

TEST_P(Components, OfExpressionAreThoseOfTheStandardisedMatrix) {
  constexpr Index genes = 1100;
  constexpr Index donors = 41;
  constexpr Index factors = 3;
  Random random(1);
  const auto noise = [&](Index rows, Index cols) {
    return Eigen::MatrixXd::NullaryExpr(rows, cols, [&] { return random.normal(); }).eval();
  };
  Eigen::MatrixXd values =
      noise(genes, factors).lazyProduct(noise(factors, donors)) + noise(genes, donors);
  PhenotypeTable table{.donors = donor_names(donors),
                       .values = Matrix<double>(genes + 1, donors, 0.1)};
  for (Index i = 0; i < genes; ++i) {
    std::ranges::copy(values.row(i), table.values.row(i).begin());
    values.row(i).array() -= values.row(i).mean();
    values.row(i) *= std::sqrt(donors - 1) / values.row(i).norm();
  }

  const DonorTable scores = expression_pcs(context(), table);
  ASSERT_EQ(scores.values.rows(), factors + 1);  // The elbow is the first point past the factors.
  double previous_variance = INFINITY;
  for (Index k = 0; k < factors; ++k) {
    const Eigen::Map<const Eigen::VectorXd> score(scores.values.row(k).data(), donors);
    const Eigen::VectorXd loadings = values.lazyProduct(score);
    const double variance = score.squaredNorm();
    EXPECT_LT((values.transpose().lazyProduct(loadings) - variance * score).norm(),
              1e-10 * variance * score.norm());
    EXPECT_TRUE(variance < previous_variance && variance > 0.1 * genes * donors);
    previous_variance = variance;
  }
  EXPECT_THAT([&] { expression_pcs(context(), table, donors); }, refuses_with("--expression-pcs"));
}

TEST_P(Components, OfGenotypesFindAncestryAndNotOneLongHaplotype) {
  constexpr Index donors = 60;
  constexpr Index independent = 300;
  GenotypeBlock block{.chromosome = "1", .calls = Matrix<Call>(2 * independent, donors)};
  Random random(1);
  for (Index i = 0; i < block.calls.rows(); ++i) {
    block.variants.push_back({.position = 10'000 * i});
    const double shift = random.below(2) == 0 ? 0.15 : -0.15;
    for (Index j = 0; j < donors; ++j) {
      const double frequency = 0.4 + (j < donors / 2 ? shift : -shift);
      const int drawn =
          (random.uniform() < frequency ? 1 : 0) + (random.uniform() < frequency ? 1 : 0);
      block.calls(i, j) = i >= independent ? j % 3 : (random.below(50) == 0 ? missing_call : drawn);
    }
  }
  GenotypesInMemory genotypes(donor_names(donors), {block});
  const DonorTable scores = genotype_pcs(context(), genotypes, donor_names(donors - 1), 2);
  ASSERT_EQ(std::ssize(scores.donors), donors - 1);
  for (Index j = 0; j < donors - 1; ++j) {
    EXPECT_EQ(scores.values(0, j) * scores.values(0, 0) > 0, j < donors / 2) << j;
  }
  EXPECT_TRUE(genotypes.next(block));
}

INSTANTIATE_ON_ALL_DEVICES(Components);

}  // namespace
}  // namespace cellwarp::test
