#include "cellwarp/simulate.hpp"

#include <cmath>
#include <numeric>

#include "cellwarp/dataset.hpp"
#include "cellwarp/genotypes.hpp"
#include "support/command_line.hpp"
#include "support/counts.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

double correlation(Index count, const std::function<double(Index)>& x,
                   const std::function<double(Index)>& y) {
  double x_mean = 0;
  double y_mean = 0;
  for (Index i = 0; i < count; ++i) {
    x_mean += x(i) / static_cast<double>(count);
    y_mean += y(i) / static_cast<double>(count);
  }
  double xy = 0;
  double xx = 1e-12;
  double yy = 1e-12;
  for (Index i = 0; i < count; ++i) {
    xy += (x(i) - x_mean) * (y(i) - y_mean);
    xx += std::pow(x(i) - x_mean, 2);
    yy += std::pow(y(i) - y_mean, 2);
  }
  return xy / std::sqrt(xx * yy);
}

class Simulation : public ::testing::Test {
 protected:
  Matrix<std::uint8_t> calls(Index first, Index count) const {
    Matrix<std::uint8_t> values(count, design.donors);
    study.genotypes(first, values.view());
    return values;
  }

  const Context context{{.device = "cpu", .threads = 2}};
  const StudyDesign design{.donors = 300,
                           .cell_types = 3,
                           .genes = 300,
                           .genome_length = 2'000'000,
                           .cells = 6000,
                           .density = 0.3,
                           .modules = 2,
                           .variants = 4000,
                           .atac_cells = 300,
                           .peaks = 2000};
  const SimulatedStudy study{design};
};

TEST_F(Simulation, LinkageDecaysWithDistance) {
  const Matrix<std::uint8_t> all = calls(0, 2000);
  EXPECT_TRUE(std::ranges::equal(calls(777, 1).row(0), all.row(777)));
  const auto mean_best_r2 = [&](Index distance) {
    double sum = 0;
    for (Index i = 0; i < 1000; i += 20) {
      double best = 0;
      for (Index k = i + distance; k < i + distance + 30; ++k) {
        best = std::max(best, std::pow(correlation(
                                           design.donors, [&](Index j) { return all(i, j); },
                                           [&](Index j) { return all(k, j); }),
                                       2));
      }
      sum += best / 50;
    }
    return sum;
  };
  EXPECT_GT(mean_best_r2(1), 0.6);
  EXPECT_LT(mean_best_r2(900), 0.05);
}

TEST_F(Simulation, RnaHoldsWhatWasPlanted) {
  const SimulatedCells cells = study.rna(context);
  const Matrix<float> counts = to_dense(context, *cells.counts, 5000);
  EXPECT_NEAR(1 - static_cast<double>(std::ranges::count(counts.values(), 0)) /
                      static_cast<double>(counts.size()),
              design.density, 0.02);
  const Matrix<double> phenotypes = study.phenotypes(context);
  const std::vector<std::int32_t> donors = cells.columns[0].factor().codes;
  const std::vector<std::int32_t> types = cells.columns[1].factor().codes;

  Index eqtls = 0;
  for (Index gene = 0; gene < design.genes; ++gene) {
    const GeneTruth& truth = study.truth()[gene];
    const auto with_counts = [&](auto x) {
      return correlation(design.cells, x, [&](Index i) { return counts(i, gene); });
    };
    EXPECT_EQ(with_counts([&](Index i) { return cells.latent(i, 1); }) > 0.1, truth.module == 1)
        << gene;
    if (truth.marked_type != GeneTruth::none) {
      EXPECT_GT(with_counts([&](Index i) { return types[i] == truth.marked_type; }), 0.2);
    }
    if (truth.case_effect != 0) {
      EXPECT_GT(with_counts([&](Index i) { return donors[i] % 2 * truth.case_effect; }), 0);
    }
    if (truth.causal_variant == GeneTruth::none) {
      continue;
    }
    ++eqtls;
    const Matrix<std::uint8_t> alleles = calls(truth.causal_variant, 1);
    EXPECT_LT(std::abs(study.variant(truth.causal_variant).position - study.genes()[gene].tss()),
              20'000);
    EXPECT_GT(with_counts([&](Index i) { return alleles(0, donors[i]) * truth.allele_effect; }), 0);
    EXPECT_GT(correlation(
                  design.donors, [&](Index j) { return alleles(0, j) * truth.slope; },
                  [&](Index j) { return phenotypes(gene, j); }),
              0.1);
  }
  EXPECT_EQ(eqtls, 30);
}

TEST_F(Simulation, PeaksAreOpenInTheirOwnCellType) {
  const SimulatedPeaks peaks = study.peaks();
  const SimulatedCells cells = study.atac(peaks);
  const Matrix<float> counts = to_dense(context, *cells.counts);
  const std::vector<std::int32_t> types = cells.columns[0].factor().codes;
  EXPECT_NEAR(std::accumulate(counts.values().begin(), counts.values().end(), 0.0) / 300, 1000, 70);
  const Index leaf = study.tree().leaves()[2];
  std::array<double, 3> fragments{};
  for (Index i = 0; i < counts.rows(); ++i) {
    for (Index peak = 0; peak < counts.cols(); ++peak) {
      fragments[types[i]] += peaks.nodes[peak] == leaf ? counts(i, peak) : 0;
    }
  }
  EXPECT_GT(fragments[2], 10 * std::max(fragments[0], fragments[1]));
}

TEST(SimulateCommand, WritesTheSameReadableFilesForAnyThreadCount) {
  const TemporaryFolder folder;
  const auto simulate = [&](const std::string& out, const std::string& threads,
                            const std::string& seed) {
    return succeeded(run_cellwarp(
        {"simulate", "--cells",    "5000",          "--genes",      "400",   "--donors",
         "13",       "--variants", "700",           "--atac-cells", "200",   "--peaks",
         "900",      "--compress", "--dosages",     "--threads",    threads, "--seed",
         seed,       "--out",      folder.path(out)}));
  };
  ASSERT_TRUE(simulate("a", "1", "1") && simulate("b", "3", "1") && simulate("c", "1", "2"));
  for (const std::string name : {"rna.h5ad", "atac.h5ad", "genotypes.vcf.gz", "genotypes.bed",
                                 "phenotypes.bed.gz", "truth/genes.tsv"}) {
    EXPECT_TRUE(read_bytes(folder.path("a/" + name)) == read_bytes(folder.path("b/" + name)))
        << name;
    EXPECT_FALSE(read_bytes(folder.path("a/" + name)) == read_bytes(folder.path("c/" + name)))
        << name;
  }

  const Context context({.device = "cpu"});
  EXPECT_EQ(Dataset(context, folder.path("a/atac.h5ad")).peaks(),
            read_bed(folder.path("a/peaks.bed")).intervals);
  EXPECT_EQ(read_genes(folder.path("a/genes.gtf")).size(), 400U);
  EXPECT_EQ(read_newick(folder.path("a/tree.nwk")).leaves().size(), 6U);
  GenotypeBlock vcf;
  GenotypeBlock plink;
  open_genotypes(context, {folder.path("a/genotypes.vcf.gz")}, {.hard_calls = true})->next(vcf);
  open_genotypes(context, {folder.path("a/genotypes.bed")})->next(plink);
  EXPECT_TRUE(vcf.calls.rows() == 350 && vcf.calls == plink.calls);
  EXPECT_EQ(vcf.variants[9].effect_allele, plink.variants[9].effect_allele);
}

TEST(SimulateCommand, RefusesSizesThatCannotWork) {
  const TemporaryFolder folder;
  EXPECT_TRUE(refused(run_cellwarp({"simulate", "--modules", "20", "--out", folder.path("a")}),
                      {"--latent-dimensions"}));
  EXPECT_TRUE(
      refused(run_cellwarp({"simulate", "--genome-length", "100", "--out", folder.path("a")}),
              {"too short"}));
  EXPECT_TRUE(refused(run_cellwarp({"simulate", "--cells", "1000000000", "--memory", "1G", "--out",
                                    folder.path("a")}),
                      {"--memory"}));
}

}  // namespace
}  // namespace cellwarp::test
