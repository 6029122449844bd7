#include <gmock/gmock.h>

#include <limits>

#include "cellwarp/gene_modules.hpp"
#include "cellwarp/hotspot.hpp"
#include "core/random.hpp"
#include "hotspot/gene_batches.hpp"
#include "hotspot/ring_study.hpp"
#include "support/devices.hpp"
#include "support/naive_residuals.hpp"

namespace cellwarp::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// One gene's terms of every statistic, by their definitions.
struct NaiveGene {
  NaiveGene(const RingStudy& study, NullModel model, Index gene)
      : y(naive_residuals(model, dense_row(study.genes, gene), study.depth)),
        t(naive_graph_product(study.weights, y)),
        degrees(naive_graph_product(study.weights, Vector(y.size(), 1))) {
    for (std::size_t i = 0; i < y.size(); ++i) {
      m += degrees[i] * y[i] * y[i] / 2;
    }
  }

  Vector y;
  Vector t;
  Vector degrees;
  double m = 0;
};

double naive_weight_squares(SparseView weights) {
  double sum = 0;
  for (Index i = 0; i < weights.rows; ++i) {
    Vector unit(weights.rows, 0);
    unit[i] = 1;
    const Vector column = naive_graph_product(weights, unit);
    sum += dot(column, column) / 2;
  }
  return sum;
}

Vector naive_score(const RingStudy& study, NullModel model, const std::vector<Index>& set) {
  std::vector<Vector> columns;
  for (const Index gene : set) {
    const NaiveGene naive(study, model, gene);
    Vector& column = columns.emplace_back();
    for (std::size_t i = 0; i < naive.y.size(); ++i) {
      column.push_back(0.9 * naive.t[i] / naive.degrees[i] + 0.1 * naive.y[i]);
    }
    const double mean = total(column) / std::ssize(column);
    std::ranges::for_each(column, [=](double& value) { value -= mean; });
  }

  Vector loadings(set.size(), 1);
  Vector score;
  for (int step = 0; step < 200; ++step) {
    const double length = std::copysign(std::sqrt(dot(loadings, loadings)), total(loadings));
    score.assign(study.depth.size(), 0);
    for (std::size_t j = 0; j < set.size(); ++j) {
      for (std::size_t i = 0; i < score.size(); ++i) {
        score[i] += columns[j][i] * loadings[j] / length;
      }
    }
    std::ranges::transform(columns, loadings.begin(),
                           [&](const Vector& c) { return dot(c, score); });
  }
  return score;
}

RingStudy weighted_study() {
  RingStudy study({.cells = 210, .genes = 12, .programs = 2, .genes_per_program = 4, .k = 6});
  Random random(9);
  for (float& weight : study.weights.values) {
    weight = static_cast<float>(0.01 * random.uniform());
  }
  return study;
}

using HotspotSteps = DeviceTest;

TEST_P(HotspotSteps, AutocorrelationFollowsItsDefinition) {
  const RingStudy study = weighted_study();
  const CellGraph graph(context(), study.weights);
  const double root_weight_squares = std::sqrt(naive_weight_squares(study.weights));
  for (const NullModel model : all_null_models) {
    const auto genes = autocorrelation(context(), study.counts(), graph, study.model(model));
    for (Index gene = 0; gene < study.genes.rows(); ++gene) {
      const NaiveGene naive(study, model, gene);
      const double h = dot(naive.y, naive.t) / 2;
      const double z = h / root_weight_squares;
      EXPECT_NEAR(genes[gene].c, h / naive.m, 1e-6);
      EXPECT_NEAR(genes[gene].z, z, scaled(1e-5, z));
      EXPECT_NEAR(genes[gene].hotspot.pval, std::erfc(z / std::sqrt(2)) / 2, 1e-5);
      EXPECT_EQ(genes[gene].detected, std::ssize(study.genes.view().row_indices(gene)));
    }
  }
}

TEST_P(HotspotSteps, LocalCorrelationFollowsItsDefinitionInTheOrderAsked) {
  const RingStudy study = weighted_study();
  const CellGraph graph(context(), study.weights);
  const std::vector<Index> genes = {9, 0, 5, 1, 0};
  for (const NullModel model : all_null_models) {
    const auto among =
        local_correlation(context(), study.counts(), graph, study.model(model), genes);
    const auto all =
        local_correlation_with_all(context(), study.counts(), graph, study.model(model), genes);
    for (Index j = 0; j < std::ssize(genes); ++j) {
      const NaiveGene b(study, model, genes[j]);
      for (Index gene = 0; gene < study.genes.rows(); ++gene) {
        const NaiveGene a(study, model, gene);
        const double product = gene == genes[j] ? 0 : dot(a.y, b.t);
        const double z = product / std::sqrt(std::max(dot(a.t, a.t), dot(b.t, b.t)));
        EXPECT_NEAR(all.z(gene, j), z, scaled(1e-5, z));
        EXPECT_NEAR(all.c(gene, j), product / ((a.m + b.m) / 2), 1e-5);
      }
      for (Index i = 0; i < std::ssize(genes); ++i) {
        EXPECT_EQ(among.z(i, j), among.z(j, i));
        EXPECT_NEAR(among.z(i, j), all.z(genes[i], j), scaled(1e-5, among.z(i, j)));
        EXPECT_NEAR(among.c(i, j), all.c(genes[i], j), 1e-5);
      }
    }
  }
}

TEST_P(HotspotSteps, ScoresFollowTheirDefinitionForOverlappingSets) {
  const RingStudy study = weighted_study();
  const CellGraph graph(context(), study.weights);
  const std::vector<std::vector<Index>> sets = {{3, 1, 0, 2}, {0, 1, 5}, {11}};
  for (const NullModel model : all_null_models) {
    const Matrix<float> scores =
        gene_set_scores(context(), study.counts(), graph, study.model(model), sets);
    for (Index set = 0; set < std::ssize(sets); ++set) {
      const Vector expected = naive_score(study, model, sets[set]);
      for (Index cell = 0; cell < scores.rows(); ++cell) {
        ASSERT_NEAR(scores(cell, set), expected[cell], scaled(2e-5, expected[cell]));
      }
    }
  }
}

TEST_P(HotspotSteps, RecoverPlantedProgramsWithinBatches) {
  const RingStudy study({.cells = 600, .genes = 40, .programs = 3});
  const CellGraph graph(context(), study.weights);
  std::vector<std::int32_t> lanes(600);
  std::ranges::generate(lanes, [cell = 0]() mutable { return cell++ % 2; });
  const AutocorrelationOptions options{.covariates = {Column("lane", Factor{{"a", "b"}, lanes})}};
  const auto tests = autocorrelation(context(), study.counts(), graph, study.model(), options);

  const Context cpu({.device = "cpu"});
  const auto on_cpu = autocorrelation(cpu, study.counts(), graph, study.model(), options);
  for (std::size_t gene = 0; gene < tests.size(); ++gene) {
    const double expected = on_cpu[gene].calibrated.log10_pval;
    EXPECT_NEAR(tests[gene].calibrated.log10_pval, expected, scaled(1e-4, expected));
  }

  std::vector<Index> genes = significant_genes(tests, 0.001);
  const auto pairs = local_correlation(context(), study.counts(), graph, study.model(), genes);
  auto members = module_members(find_modules(context(), pairs.z, {.min_genes = 5}), genes);
  std::ranges::for_each(members, std::ranges::sort);
  std::ranges::sort(members);
  EXPECT_EQ(members, (std::vector<std::vector<Index>>{{0, 1, 2, 3, 4, 5, 6, 7},
                                                      {8, 9, 10, 11, 12, 13, 14, 15},
                                                      {16, 17, 18, 19, 20, 21, 22, 23}}));
}

INSTANTIATE_ON_ALL_DEVICES(HotspotSteps);

/// Every number that the steps give, for comparing bits.
Vector all_results(const Context& context, const CountSource& counts, const RingStudy& study) {
  const CellGraph graph(context, study.weights);
  Vector results;
  for (const GeneAutocorrelation& gene : autocorrelation(context, counts, graph, study.model())) {
    results.insert(results.end(), {gene.c, gene.z, gene.calibrated.log10_pval});
  }
  // So many groups that the sums of all genes do not fit a tight budget at once.
  Factor samples{numbered("sample", 1000), std::vector<std::int32_t>(study.depth.size())};
  std::ranges::generate(samples.codes, [cell = 0]() mutable { return cell++ % 1000; });
  const AutocorrelationOptions options{.covariates = {Column("sample", samples)}};
  for (const auto& gene : autocorrelation(context, counts, graph, study.model(), options)) {
    results.push_back(gene.calibrated.log10_pval);
  }
  std::vector<std::vector<Index>> sets(1, std::vector<Index>(study.genes.rows()));
  std::iota(sets[0].begin(), sets[0].end(), 0);
  const auto append = [&](const auto& matrix) {
    results.insert(results.end(), matrix.values().begin(), matrix.values().end());
  };
  append(local_correlation(context, counts, graph, study.model(), sets[0]).z);
  append(local_correlation_with_all(context, counts, graph, study.model(), sets[0]).z);
  append(gene_set_scores(context, counts, graph, study.model(), sets));
  return results;
}

TEST(Hotspot, GivesEqualBitsForAnyOrientationThreadsAndMemory) {
  const RingStudy study(
      {.cells = 20'000, .genes = 300, .programs = 2, .k = 4, .greatest_mean = 0.3});
  const Context plain({.device = "cpu", .threads = 1});
  const Vector expected = all_results(plain, study.counts(), study);

  const MemoryCounts by_cell(load_counts(plain, study.counts(), Axis::cells), Axis::cells);
  EXPECT_TRUE(all_results(Context({.device = "cpu", .threads = 3}), by_cell, study) == expected);

  // Too little for the 24 MB of dense residuals and their 24 MB of products with the graph.
  const Index budget = plain.memory_budget() - plain.memory_available() + (Index{40} << 20);
  const Context tight({.device = "cpu", .threads = 2, .memory_bytes = budget});
  EXPECT_TRUE(all_results(tight, study.counts(), study) == expected);
}

TEST(Hotspot, BatchesHoldEveryGeneOnceWhateverTheBlocks) {
  const Context context({.device = "cpu"});
  const RingStudy study({.cells = 40, .genes = 50});
  for (const Index block_entries : {1, 70, 300, 10'000}) {
    for (const Index first : {0, 16}) {
      Index next = first;
      hotspot::scan_batches(
          context, study.counts(), first, {8, block_entries}, [&](const CountBlock& batch) {
            ASSERT_EQ(batch.first, next);
            for (Index row = 0; row < batch.matrix.rows; ++row) {
              ASSERT_EQ(dense_row(batch.matrix, row), dense_row(study.genes, next++));
            }
            ASSERT_TRUE(next % 8 == 0 || next == 50);
          });
      EXPECT_EQ(next, 50);
    }
  }
}

class SmallStudy : public ::testing::Test {
 protected:
  template <class Value>
  void add_gene(const Value& value) {
    for (std::int32_t cell = 0; cell < study_.genes.cols; ++cell) {
      if (const auto x = static_cast<float>(value(cell)); x != 0) {
        study_.genes.push(cell, x);
      }
    }
    study_.genes.end_row();
  }

  std::vector<GeneAutocorrelation> run(NullModel model,
                                       const AutocorrelationOptions& options = {}) {
    return autocorrelation(context_, study_.counts(), graph_, {model, study_.depth, false, names_},
                           options);
  }

  Context context_{{.device = "cpu"}};
  RingStudy study_{{.cells = 200, .genes = 4, .least_mean = 0.5}};
  CellGraph graph_{context_, study_.weights};
  std::vector<std::string> names_ = numbered("cell", 200);
};

TEST_F(SmallStudy, ConstantGenesGetAStatusAndStayOutOfTheFdr) {
  const auto before = run(NullModel::danb);
  add_gene([](Index) { return 0; });
  add_gene([](Index) { return 3; });
  const auto after = run(NullModel::danb);
  EXPECT_EQ(after[0].calibrated.fdr, before[0].calibrated.fdr);
  EXPECT_EQ(after[0].hotspot.fdr, before[0].hotspot.fdr);
  for (const Index gene : {4, 5}) {
    EXPECT_EQ(after[gene].status, GeneStatus::constant);
    EXPECT_TRUE(std::isnan(after[gene].z) && std::isnan(after[gene].calibrated.fdr));
  }
  EXPECT_EQ(context_.log().dropped.at("genes_constant"), 2);
  EXPECT_EQ(top_genes(after, 10).size(), 4);
  EXPECT_EQ(genes_by_z(after).back(), 5);

  const std::vector<Index> genes = {0, 4};
  const auto pairs = local_correlation(context_, study_.counts(), graph_, study_.model(), genes);
  EXPECT_TRUE(std::isnan(pairs.z(0, 1)));
  const std::vector<std::vector<Index>> sets = {{0, 1}, {0, 1, 5}};
  const Matrix<float> scores =
      gene_set_scores(context_, study_.counts(), graph_, study_.model(), sets);
  EXPECT_NEAR(scores(7, 0), scores(7, 1), 1e-5);
}

TEST_F(SmallStudy, GenesWithNothingToTestSayWhy) {
  add_gene([&](Index cell) { return study_.depth[cell]; });
  EXPECT_EQ(run(NullModel::normal)[4].status, GeneStatus::explained);
  const GeneAutocorrelation detected = run(NullModel::bernoulli)[4];
  EXPECT_EQ(detected.status, GeneStatus::always_detected);
  EXPECT_TRUE(std::isfinite(detected.z) && std::isnan(detected.calibrated.pval));

  add_gene([&](Index cell) { return study_.angles[cell]; });
  EXPECT_LT(run(NullModel::none)[5].calibrated.pval, 1e-20);
  EXPECT_EQ(run(NullModel::none, {.covariates = {Column("angle", study_.angles)}})[5].status,
            GeneStatus::explained);
}

TEST_F(SmallStudy, BadDepthsNameTheCell) {
  study_.depth[17] = 0;
  EXPECT_TRUE(std::isfinite(run(NullModel::danb)[0].calibrated.pval));
  EXPECT_THAT([&] { run(NullModel::bernoulli); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("'cell17'"), HasSubstr("positive"))));
  study_.depth[17] = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT([&] { run(NullModel::danb); }, ThrowsMessage<InputError>(HasSubstr("'cell17'")));
  study_.depth.pop_back();
  EXPECT_THAT([&] { run(NullModel::danb); }, ThrowsMessage<InputError>(HasSubstr("199 depths")));
}

TEST_F(SmallStudy, CountModelsRefuseNormalisedValues) {
  add_gene([](Index cell) { return std::log1p(cell % 3); });
  EXPECT_THAT([&] { run(NullModel::danb); }, ThrowsMessage<InputError>(HasSubstr("fractional")));
  EXPECT_EQ(run(NullModel::normal)[4].status, GeneStatus::ok);
}

TEST_F(SmallStudy, MissingCovariatesNameTheCell) {
  study_.angles[3] = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT([&] { run(NullModel::danb, {.covariates = {Column("age", study_.angles)}}); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("'age'"), HasSubstr("'cell3'"))));
}

TEST(Hotspot, ChoosesTheSmallestPValuesAndOrdersThemByZ) {
  const auto gene = [](double z, double log10_pval, double fdr) {
    return GeneAutocorrelation{.z = z, .calibrated = {0, log10_pval, fdr}};
  };
  const std::vector genes = {gene(5, -9, 0), gene(50, -1, 0.2), gene(9, -3, 0.01), gene(7, -8, 0)};
  EXPECT_EQ(significant_genes(genes), (std::vector<Index>{2, 3, 0}));
  EXPECT_EQ(significant_genes(genes, 0.05, 2), (std::vector<Index>{3, 0}));
  EXPECT_EQ(top_genes(genes, 2), (std::vector<Index>{1, 2}));
}

}  // namespace
}  // namespace cellwarp::test
