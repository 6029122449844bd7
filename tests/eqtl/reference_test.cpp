#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "eqtl/permutation_test.hpp"
#include "eqtl/toy_study.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

// The peers' results on real data, at the tolerances that come with them.

namespace cellwarp::test {
namespace {

using Key = std::pair<std::string, std::string>;

std::string geuvadis(const std::string& name) {
  return reference_file("eqtl/geuvadis/" + name);
}

std::map<Key, Index> rows_by_pair(const Tsv& table) {
  std::map<Key, Index> rows;
  for (Index row = 0; row < table.rows(); ++row) {
    rows[{table.text(row, "phenotype_id"), table.text(row, "variant_id")}] = row;
  }
  return rows;
}

/// A row of ours beside the peer's.
struct Rows {
  void same(std::initializer_list<const char*> columns) const {
    for (const char* column : columns) {
      EXPECT_EQ(ours.text(own, column), peer.text(row, column)) << column << ", row " << row;
    }
  }
  void within(const std::string& column, double tolerance) const {
    EXPECT_NEAR(ours.number(own, column), peer.number(row, column), tolerance)
        << column << ", row " << row;
  }
  void relative(std::initializer_list<const char*> columns, double tolerance) const {
    for (const char* column : columns) {
      within(column, tolerance * std::fabs(peer.number(row, column)));
    }
  }
  double log10_gap(const char* column) const {
    return std::fabs(std::log10(ours.number(own, column) / peer.number(row, column)));
  }

  const Tsv& ours;
  Index own;
  const Tsv& peer;
  Index row;
};

class EqtlReference : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_REFERENCE(); }

  Tsv run(std::vector<std::string> arguments, const std::string& result,
          const std::string& genotypes = "plink1.bed") const {
    arguments.insert(arguments.begin(), {"eqtl", "--genotypes", geuvadis(genotypes), "--phenotypes",
                                         geuvadis("phenotypes.bed.gz"), "--covariates",
                                         geuvadis("covariates.tsv"), "--out", folder_.path()});
    EXPECT_TRUE(succeeded(run_cellwarp(arguments)));
    return Tsv(folder_.path(result));
  }

  EqtlStudy load(const std::string& phenotypes, const std::string& covariates) const {
    EqtlStudy study = {.phenotypes = read_phenotypes(context_, phenotypes)};
    study.covariates = read_donor_table(context_, covariates, study.phenotypes.donors);
    return study;
  }

  CollectedPairs nominal(const EqtlStudy& study, const std::string& genotypes) const {
    CollectedPairs pairs;
    map_nominal(context_, *open_genotypes(context_, {genotypes}), {&study, 1}, {}, pairs);
    return pairs;
  }

  static void expect_float64(const Effect& found, const Tsv& truth, Index row) {
    const double se = truth.number(row, "slope_se");
    if (std::isnan(se)) {
      EXPECT_TRUE(std::isnan(found.slope)) << "row " << row;
      return;
    }
    EXPECT_NEAR(found.slope, truth.number(row, "slope"), 1e-9 * se) << "row " << row;
    EXPECT_NEAR(found.slope_se, se, 1e-8 * se) << "row " << row;
    EXPECT_NEAR(found.p.log, std::log(truth.number(row, "pval")), 1e-8) << "row " << row;
  }

  static Index number_of(const EqtlStudy& study, const std::string& id) {
    return std::ranges::find(study.phenotypes.phenotypes, id, &Phenotype::id) -
           study.phenotypes.phenotypes.begin();
  }

  Context context_{{.device = "cpu"}};
  TemporaryFolder folder_;
};

TEST_F(EqtlReference, NominalPairsAndDosagesMatchFloat64) {
  const EqtlStudy study = load(geuvadis("phenotypes.bed.gz"), geuvadis("covariates.tsv"));
  for (const auto& [genotypes, expected] :
       {std::pair{"genotypes.vcf.gz", "nominal"}, {"dosage.vcf.gz", "dosage"}}) {
    const CollectedPairs pairs = nominal(study, geuvadis(genotypes));
    const Tsv truth(geuvadis(std::string("expected/truth.") + expected + ".tsv.gz"));
    for (const auto& [key, row] : rows_by_pair(truth)) {
      expect_float64(pairs.at(number_of(study, key.first), key.second).effects[0], truth, row);
    }
  }
}

TEST_F(EqtlReference, CornerCasesMatchWithAndWithoutCollinearCovariates) {
  const auto edge = [](const std::string& name) { return reference_file("eqtl/edge/" + name); };
  const Tsv truth(edge("expected.tsv"));
  for (const char* covariates : {"covariates.tsv", "covariates_collinear.tsv"}) {
    const CollectedPairs pairs =
        nominal(load(edge("phenotypes.bed"), edge(covariates)), edge("genotypes.vcf"));
    ASSERT_EQ(pairs.all.size(), truth.rows());
    for (Index row = 0; row < truth.rows(); ++row) {
      const CollectedPairs::Pair& pair = pairs.at(0, truth.text(row, "variant_id"));
      expect_float64(pair.effects[0], truth, row);
      if (pair.variant.id != "all_missing") {
        EXPECT_NEAR(pair.variant.af, truth.number(row, "af"), 1e-6);
        EXPECT_EQ(pair.variant.ma_samples, truth.number(row, "ma_samples"));
        EXPECT_EQ(pair.variant.ma_count, truth.number(row, "ma_count"));
      }
    }
  }
}

TEST_F(EqtlReference, TheNominalTableMatchesTensorqtl) {
  const Tsv ours = run({"--mode", "nominal"}, "pairs.tsv.gz");
  const Tsv peer(geuvadis("expected/tensorqtl.nominal.tsv.gz"));
  ASSERT_EQ(ours.rows(), 174'888);
  EXPECT_TRUE(std::equal(peer.header().begin(), peer.header().end(), ours.header().begin()));
  const std::map<Key, Index> own = rows_by_pair(ours);
  for (const auto& [key, row] : rows_by_pair(peer)) {
    const Rows rows = {ours, own.at(key), peer, row};
    rows.same({"start_distance", "ma_samples", "ma_count"});
    rows.within("af", 1e-6);
    rows.within("slope", 1e-4 * peer.number(row, "slope_se"));
    rows.relative({"slope_se"}, 1e-5);
    EXPECT_LT(rows.log10_gap("pval_nominal"), 1e-3);
  }
}

TEST_F(EqtlReference, PermutationMaximaMatchFloat64) {
  using namespace eqtl;
  const EqtlStudy study = load(geuvadis("phenotypes.bed.gz"), geuvadis("covariates.tsv"));
  const Tsv truth(geuvadis("expected/truth.max_r2.tsv.gz"));
  const Index gene = number_of(study, truth.header()[0]);
  const auto source = open_genotypes(context_, {geuvadis("plink1")});
  GenomeScan scan(context_, *source, {&study, 1}, {.tensorqtl_stream = true},
                  Grouping::by_phenotype);
  const Cohort& cohort = scan.cohorts()[0];
  Backend& backend = context_.backend();
  DeviceBuffer<float> maxima(backend, 1, truth.rows());
  maxima.zero();

  Values y = cohort.values(gene);
  const Matrix<float> basis = converted<float>(cohort.basis().rows());
  centre(y);
  y = plus(Values(y.size()), 1 / std::sqrt(dot(y, y)), y);
  const auto visit = [&](const Batch& batch) {
    const VariantPanel panel = scan.panel(batch, 0);
    const VariantRange all = {0, panel.size()};
    const auto scales =
        to_device(backend, AdjustedVariants(context_, panel, all, cohort.basis()).scales());
    const auto orders =
        to_device(backend, draw_tensorqtl_permutations(truth.rows(), cohort.size(), 1));
    const auto covariates = to_device(backend, basis);
    backend.primitives<AssociationPrimitives>()
        .prepare_scan({panel.on_device(), scales.span()}, {orders.matrix(), covariates.matrix()})
        ->raise_maxima(to_device(backend, std::vector<float>(y.begin(), y.end())).span(), {&all, 1},
                       maxima.matrix());
  };
  scan.scan_windows("cis", visit, [&](Index, Index unit) { return unit == gene; });
  const Array<float> found = to_host(backend, maxima.span());
  for (Index b = 0; b < truth.rows(); ++b) {
    ASSERT_NEAR(found[b] / truth.number(b, 0), 1, 2e-5) << b;
  }
}

TEST_F(EqtlReference, GenesAndSignalsMatchTensorqtlOnItsStream) {
  const Tsv ours = run({"--tensorqtl-stream", "--seed", "1", "--qvalue-lambda", "0"}, "genes.tsv");
  const Tsv peer(geuvadis("expected/tensorqtl.permutation.tsv"));
  const Tsv truth(geuvadis("expected/truth.permutation.tsv"));
  EXPECT_TRUE(std::equal(peer.header().begin(), peer.header().end(), ours.header().begin()));
  EXPECT_EQ(std::ranges::count(ours.texts("egene"), "1"), 16);
  EXPECT_EQ(std::ranges::count(ours.texts("status"), "no_variants"), 6);
  for (Index row = 0; row < peer.rows(); ++row) {
    const Index own = ours.find(peer.text(row, "phenotype_id"));
    for (const Rows rows : {Rows{ours, own, peer, row}, Rows{ours, own, truth, row}}) {
      rows.relative({"beta_shape1", "beta_shape2", "true_df"}, 1e-4);
      rows.relative({"pval_beta"}, 1e-3);
      rows.within("pval_perm", 1.01e-4);
    }
    const Rows rows = {ours, own, peer, row};
    rows.same({"num_var"});
    rows.relative({"qval", "pval_nominal_threshold", "pval_nominal"}, 1e-3);
  }
}

TEST_F(EqtlReference, TheSharedNullStaysWithinMonteCarloError) {
  const Tsv ours = run({}, "genes.tsv", "genotypes.vcf.gz");
  const Tsv peer(geuvadis("expected/tensorqtl.permutation.tsv"));
  for (Index row = 0; row < peer.rows(); ++row) {
    const Rows rows = {ours, ours.find(peer.text(row, "phenotype_id")), peer, row};
    EXPECT_EQ(ours.text(rows.own, "status"), "ok");
    rows.within("pval_beta", 0.02);
    EXPECT_LT(rows.log10_gap("pval_beta"), 0.06 * (1 - std::log10(peer.number(row, "pval_beta"))));
    rows.relative({"true_df", "beta_shape1"}, 0.12);
    rows.relative({"beta_shape2"}, 0.45);
  }
}

TEST_F(EqtlReference, IndependentSignalsMatchTensorqtl) {
  const Tsv ours = run({"--mode", "independent", "--tensorqtl-stream", "--seed", "1",
                        "--qvalue-lambda", "0", "--signal-permutations", "1000"},
                       "signals.tsv");
  const Tsv peer(geuvadis("expected/tensorqtl.independent.tsv"));
  ASSERT_EQ(ours.rows(), peer.rows());
  for (Index row = 0; row < peer.rows(); ++row) {
    const Rows rows = {ours, row, peer, row};
    rows.same({"phenotype_id", "rank"});
    for (const char* column : {"pval_nominal", "pval_beta"}) {
      EXPECT_LT(rows.log10_gap(column), -1e-3 * std::log10(peer.number(row, column)))
          << column << ", row " << row;
    }
  }
}

TEST_F(EqtlReference, InteractionsMatchTensorqtl) {
  const Tsv ours =
      run({"--mode", "interaction", "--interaction", geuvadis("interaction.tsv"), "--no-compress"},
          "pairs.tsv");
  const Tsv peer(geuvadis("expected/tensorqtl.interaction.tsv.gz"));
  ASSERT_EQ(ours.rows(), 168'078);
  const std::map<Key, Index> own = rows_by_pair(ours);
  for (const auto& [key, row] : rows_by_pair(peer)) {
    const Rows rows = {ours, own.at(key), peer, row};
    for (const std::string term : {"b_g", "b_i", "b_gi"}) {
      rows.within(term, 5e-4 * peer.number(row, term + "_se"));
    }
    rows.relative({"b_g_se", "b_i_se", "b_gi_se"}, 2e-4);
  }
  const Tsv genes(folder_.path("genes.tsv"));
  const Tsv tops(geuvadis("expected/tensorqtl.interaction_top.tsv"));
  for (Index row = 0; row < tops.rows(); ++row) {
    const Rows rows = {genes, genes.find(tops.text(row, "phenotype_id")), tops, row};
    rows.within("tests_emt", 2);
    rows.relative({"pval_gi", "pval_emt", "pval_adj_bh"}, 5e-3);
  }
}

TEST_F(EqtlReference, TransPairsMatchTensorqtl) {
  const Tsv ours = run({"--mode", "trans", "--pval-threshold", "1e-3"}, "pairs.tsv.gz");
  const Tsv peer(geuvadis("expected/tensorqtl.trans.tsv"));
  ASSERT_EQ(ours.rows(), peer.rows());
  const std::map<Key, Index> own = rows_by_pair(ours);
  for (const auto& [key, row] : rows_by_pair(peer)) {
    const Rows rows = {ours, own.at(key), peer, row};
    rows.within("b", 1e-4 * peer.number(row, "b_se"));
    rows.relative({"b_se", "r2", "af"}, 1e-5);
  }
}

TEST_F(EqtlReference, CredibleSetsMatchTensorqtl) {
  const Tsv ours = run({"--mode", "susie", "--qvalue-lambda", "0"}, "signals.tsv");
  const Tsv peer(geuvadis("expected/tensorqtl.susie.tsv"));
  const auto sets_of = [](const Tsv& table) {
    std::set<Key> sets;
    for (Index row = 0; row < table.rows(); ++row) {
      sets.emplace(table.text(row, "phenotype_id"), table.text(row, "cs_id"));
    }
    return sets;
  };
  EXPECT_EQ(sets_of(ours), sets_of(peer));
  const std::map<Key, Index> own = rows_by_pair(ours);
  Index shared = 0;
  for (const auto& [key, row] : rows_by_pair(peer)) {
    if (own.contains(key)) {
      Rows{ours, own.at(key), peer, row}.within("pip", 0.02);
      ++shared;
    }
  }
  EXPECT_GT(shared, 0.95 * peer.rows());
}

}  // namespace
}  // namespace cellwarp::test
