// Mistakes with inputs that would give a wrong result without any error, each tried on the command
// line as a user would make it.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "hdf5_builder.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Names = std::vector<std::string>;

Names joined(Names first, const Names& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Four cells of two donors, summed by `cellwarp pseudobulk`.
class MistakeInCounts : public ::testing::Test {
 protected:
  Outcome sum(const std::string& counts, const Names& more = {}) const {
    return run_cellwarp(
        joined({"pseudobulk", counts, "--donor", "donor", "--out", folder.path("out")}, more));
  }

  /// A 10x folder whose cells each have a count of 1 for the first feature and 10 for the second.
  std::string tenx(const std::string& name, const std::string& features) const {
    folder.write(name + "/barcodes.tsv", "AA-1\nCC-1\nGG-1\nTT-1\n");
    folder.write(name + "/features.tsv", features);
    std::string matrix = "%%MatrixMarket matrix coordinate integer general\n2 4 8\n";
    for (int cell = 1; cell <= 4; ++cell) {
      matrix += fmt::format("1 {0} 1\n2 {0} 10\n", cell);
    }
    folder.write(name + "/matrix.mtx", matrix);
    return folder.path(name);
  }

  Outcome sum_with_table(const std::string& table, const Names& more = {}) const {
    return sum(tenx("tenx", "g1\tA\ng2\tB\n"), joined({"--obs", folder.write("obs", table)}, more));
  }

  /// An AnnData file with one gene, which still lacks its matrices.
  Hdf5Builder anndata() const {
    Hdf5Builder file(h5ad);
    file.frame("obs", "cell", 4, {"donor"});
    file.texts("obs/donor", {"a", "a", "a", "b"});
    file.frame("var", "gene", 1);
    return file;
  }

  Tsv result(const std::string& name) const { return Tsv(folder.path("out/" + name)); }

  const TemporaryFolder folder;
  const std::string h5ad = folder.path("cells.h5ad");
  const std::string donors = "cell,donor\nAA-1,a\nCC-1,a\nGG-1,a\nTT-1,b\n";
};

TEST_F(MistakeInCounts, NormalisedValuesAreNeverTakenForCounts) {
  anndata().numbers("X", {4, 1}, {0.5, 1.5, 0, 2});
  EXPECT_TRUE(refused(sum(h5ad), {"normalised", "--corrected-counts"}));
  EXPECT_TRUE(succeeded(sum(h5ad, {"--corrected-counts"})));
  {
    Hdf5Builder file = anndata();
    file.numbers("X", {4, 1}, {-1, 1, 0, 2});
    file.numbers("layers/counts", {4, 1}, {1, 2, 3, 4});
  }
  EXPECT_THAT(sum(h5ad).err, HasSubstr("so layers/counts is used"));
  EXPECT_THAT(result("counts.tsv.gz").row(0), ElementsAre("gene0", "6", "4"));
}

TEST_F(MistakeInCounts, LibrarySizesCoverOneWholeFeatureType) {
  const std::string mixed = tenx("mixed", "g1\tA\tGene Expression\nab\tB\tAntibody Capture\n");
  ASSERT_TRUE(succeeded(sum(mixed, {"--obs", folder.write("obs", donors)})));
  EXPECT_THAT(result("samples.tsv").numbers("lib_size"), ElementsAre(3, 1));

  ASSERT_TRUE(succeeded(sum_with_table(donors, {"--genes", folder.write("g", "1\t0\t9\tg1\n")})));
  EXPECT_THAT(result("samples.tsv").numbers("lib_size"), ElementsAre(33, 11));
  {
    Hdf5Builder file = anndata();
    file.numbers("X", {4, 1}, {1, 2, 3, 4});
    file.numbers("raw/X", {4, 3}, std::vector<double>(12, 0.5));
  }
  EXPECT_THAT(sum(h5ad).err, HasSubstr("1 genes but raw has 3"));
}

TEST_F(MistakeInCounts, SumsOutgrowTheStoredType) {
  anndata().numbers("X", {4, 1}, {0x1p24, 1, 1, 0});
  ASSERT_TRUE(succeeded(sum(h5ad)));
  EXPECT_EQ(result("counts.tsv.gz").row(0)[1], "16777218");

  anndata().numbers("X", {4, 1}, {65535, 65535, 1, 0}, {.type = H5T_NATIVE_UINT16});
  ASSERT_TRUE(succeeded(sum(h5ad)));
  EXPECT_EQ(result("counts.tsv.gz").row(0)[1], "131071");
}

TEST_F(MistakeInCounts, GenesOfOneNameStayApart) {
  const std::string counts = tenx("twins", "g1\tTBCE\ng2\tTBCE\n");
  const std::string table = folder.write("obs", donors);
  ASSERT_TRUE(succeeded(sum(counts, {"--obs", table})));
  EXPECT_THAT(result("counts.tsv.gz").texts("gene"), ElementsAre("g1", "g2"));
  EXPECT_THAT(result("counts.tsv.gz").numbers("all:b"), ElementsAre(1, 10));

  const std::string by_symbol = folder.write("genes", "1\t0\t9\tTBCE\n");
  EXPECT_TRUE(refused(sum(counts, {"--obs", table, "--genes", by_symbol}), {"g1", "g2", "TBCE"}));
}

TEST_F(MistakeInCounts, BarcodesBelongToTheirLibraryAndKeepTheirSuffix) {
  EXPECT_TRUE(refused(sum_with_table("cell,donor\nAA,a\nCC,b\n"), {"'AA-1' and 'AA'", "suffix"}));

  tenx("one", "g1\ng2\n");
  tenx("two", "g1\ng2\n");
  const std::string sheet = folder.write("sheet", "library,path\none,one\ntwo,two\n");
  EXPECT_TRUE(refused(sum(sheet, {"--obs", folder.write("obs", donors)}), {"one:AA-1", "prefix"}));
  ASSERT_TRUE(succeeded(
      sum(sheet, {"--obs", folder.write("obs", "cell,donor\none:AA-1,a\ntwo:AA-1,b\n")})));
  EXPECT_THAT(result("samples.tsv").numbers("n_cells"), ElementsAre(1, 1));
}

TEST_F(MistakeInCounts, AGeneThatALibraryLacksIsNoZero) {
  tenx("one", "g1\ng2\n");
  tenx("two", "g2\ng3\n");
  const std::string sheet = folder.write("sheet", "library,path,donor\none,one,a\ntwo,two,b\n");
  EXPECT_THAT(sum(sheet).err, HasSubstr("the 1 features that all libraries have"));
  ASSERT_EQ(result("counts.tsv.gz").rows(), 1);
  EXPECT_THAT(result("counts.tsv.gz").row(0), ElementsAre("g2", "40", "4"));

  tenx("one", "chr1:1-5\nchr1:7-9\n");
  tenx("two", "chr1:1-5\nchr1:7-10\n");
  EXPECT_TRUE(refused(sum(sheet), {"different peaks", "fragments"}));
}

TEST_F(MistakeInCounts, IdentifiersThatLookLikeNumbersStayText) {
  const std::string table = "cell,donor\nAA-1,007\nCC-1,7\nGG-1,1e5\nTT-1,100000\n";
  ASSERT_TRUE(succeeded(sum_with_table(table)));
  EXPECT_THAT(result("samples.tsv").texts("donor"), ElementsAre("007", "100000", "1e5", "7"));

  const Names from_r = {"--genes", folder.write("genes", "1\t0\t9\tg1\n"), "--donors",
                        folder.write("list", "X007\n")};
  EXPECT_TRUE(refused(sum_with_table(table, from_r), {"'007' and 'X007'", "R changes names"}));
}

TEST_F(MistakeInCounts, CellsWithoutADonorOrTypeAreLeftOutAndCounted) {
  const Outcome outcome = sum_with_table(
      "cell,donor,type\nAA-1,a,T\nCC-1,NA,T\nGG-1,a,\nTT-1,b,T\n", {"--cell-type", "type"});
  EXPECT_THAT(outcome.err, HasSubstr("cells in no sample: 2"));
  EXPECT_THAT(result("counts.tsv.gz").header(), ElementsAre("gene", "T:a", "T:b"));
  EXPECT_THAT(result("samples.tsv").numbers("n_cells"), ElementsAre(1, 1));
}

TEST_F(MistakeInCounts, ACovariateOfSamplesIsNotOneOfDonors) {
  const std::string table = "cell,donor,visit\nAA-1,a,x\nCC-1,a,y\nGG-1,a,y\nTT-1,b,x\n";
  EXPECT_TRUE(refused(sum_with_table(table, {"--donor-covariate", "visit"}),
                      {"'visit'", "'a'", "one value for each donor"}));
}

/// One gene, whose start site is at 1000, in twelve donors, tested by `cellwarp eqtl`.
class MistakeInGenetics : public ::testing::Test {
 protected:
  static constexpr int donors = 12;

  static int alt_alleles(int donor) { return donor % 3; }
  static int batch(int donor) { return std::array{1, 2, 10}[donor / 4]; }
  static double expression(int donor) { return alt_alleles(donor) + 0.3 * std::sin(donor * donor); }

  template <class Field>
  static std::string for_each_donor(const Field& field, int first = 0, int step = 1) {
    std::string text;
    for (int donor = first; donor >= 0 && donor < donors; donor += step) {
      text += field(donor);
    }
    return text + "\n";
  }

  /// Lists the donors backwards.
  std::string vcf(const std::string& chromosome, const std::vector<int>& positions,
                  const std::string& header = "") const {
    const auto name = [](int donor) { return fmt::format("\td{}", donor); };
    const auto call = [](int donor) {
      return std::array{"\t0/0", "\t0/1", "\t1/1"}[alt_alleles(donor)];
    };
    std::string text = "##fileformat=VCFv4.2\n" + header +
                       "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT" +
                       for_each_donor(name, donors - 1, -1);
    for (const int position : positions) {
      text += fmt::format("{0}\t{1}\tv{1}\tA\tG\t.\t.\t.\tGT{2}", chromosome, position,
                          for_each_donor(call, donors - 1, -1));
    }
    return folder.write("genotypes.vcf", text);
  }

  Outcome map(const std::string& genotypes, const Names& more = {}) const {
    const std::string phenotypes = folder.write(
        "phenotypes.bed",
        "#chr\tstart\tend\tphenotype_id" + for_each_donor([](int donor) {
          return fmt::format("\td{}", donor);
        }) + "chr1\t999\t1000\tgene" +
            for_each_donor([](int donor) { return fmt::format("\t{}", expression(donor)); }));
    return run_cellwarp(joined({"eqtl", "--mode", "nominal", "--genotypes", genotypes,
                                "--phenotypes", phenotypes, "--out", folder.path("out")},
                               more));
  }

  Tsv pairs() const { return Tsv(folder.path("out/pairs.tsv.gz")); }

  const TemporaryFolder folder;
};

TEST_F(MistakeInGenetics, ChromosomesMatchWithoutTheirPrefixOrNotAtAll) {
  EXPECT_THAT(map(vcf("1", {1000})).err, AllOf(HasSubstr("like 'chr1'"), HasSubstr("like '1'")));
  EXPECT_EQ(pairs().rows(), 1);
  EXPECT_TRUE(refused(map(vcf("NC_000001.11", {1000})), {"chr1", "NC_000001.11"}));
}

TEST_F(MistakeInGenetics, MixedBuildsAreRefusedAndUnknownOnesNamed) {
  const std::string genotypes = vcf("chr1", {1000}, "##contig=<ID=chr1,length=248956422>\n");
  EXPECT_THAT(map(genotypes).err, HasSubstr("no genome build is declared in 'phenotypes.bed'"));

  const std::string genes = folder.write(
      "genes.gtf", "#!genome-build GRCh37.p13\n1\ts\tgene\t1\t9\t.\t+\t.\tgene_id A\n");
  for (const std::string& name : {genotypes, folder.path("geno*.vcf")}) {
    EXPECT_TRUE(refused(run_cellwarp({"eqtl", "--genotypes", name, "--cells", "unread", "--genes",
                                      genes, "--out", folder.path("out")}),
                        {"GRCh37", "GRCh38"}));
  }
}

TEST_F(MistakeInGenetics, AWindowHasBothItsEdgesAndNoMore) {
  ASSERT_TRUE(succeeded(map(vcf("chr1", {899, 900, 1100, 1101}), {"--window", "100"})));
  EXPECT_THAT(pairs().numbers("pos"), ElementsAre(900, 1100));
  EXPECT_THAT(pairs().numbers("start_distance"), ElementsAre(-100, 100));
}

TEST_F(MistakeInGenetics, DonorsAreJoinedByNameInAnyOrder) {
  const auto row = [](int donor) { return fmt::format("\nd{},{}", donor, std::cos(donor)); };
  const std::string ages = "donor,age" + for_each_donor(row, donors - 2, -1);
  const Outcome outcome = map(vcf("chr1", {1000}), {"--covariates", folder.write("ages", ages)});
  EXPECT_THAT(outcome.err, HasSubstr("'d11'"));
  EXPECT_NEAR(pairs().number(0, "slope"), 1, 0.2);

  const std::string twice = folder.write("ages", ages + "d3,40\n");
  EXPECT_TRUE(refused(map(vcf("chr1", {1000}), {"--covariates", twice}), {"'d3' twice"}));
}

TEST_F(MistakeInGenetics, NumberedBatchesCanBeCategoriesAndTheTypeIsSaid) {
  const auto table = [&](const char* prefix) {
    const auto row = [&](int donor) {
      return fmt::format("\nd{},{}{}", donor, prefix, batch(donor));
    };
    return folder.write("batches", "donor,batch" + for_each_donor(row));
  };
  const std::string genotypes = vcf("chr1", {1000});
  EXPECT_THAT(map(genotypes, {"--covariates", table("b")}).err, ContainsRegex("categor"));
  const double as_words = pairs().number(0, "slope_se");

  EXPECT_THAT(map(genotypes, {"--covariates", table("")}).err,
              AllOf(HasSubstr("'batch'"), ContainsRegex("num(eric|ber)")));
  EXPECT_NE(pairs().number(0, "slope_se"), as_words);
  ASSERT_TRUE(succeeded(map(genotypes, {"--covariates", table(""), "--categorical", "batch"})));
  EXPECT_EQ(pairs().number(0, "slope_se"), as_words);
}

TEST_F(MistakeInGenetics, EveryRowNamesTheAlleleThatItCounts) {
  ASSERT_TRUE(succeeded(map(vcf("chr1", {1000}))));
  const Tsv from_vcf = pairs();
  EXPECT_EQ(from_vcf.text(0, "effect_allele") + from_vcf.text(0, "other_allele"), "GA");
  EXPECT_EQ(from_vcf.number(0, "af"), 0.5);

  // The same calls in a PLINK 1 set whose A1 is the reference allele.
  folder.write("set.bim", "1 v1000 0 1000 A G\n");
  folder.write("set.fam",
               for_each_donor([](int donor) { return fmt::format("0 d{} 0 0 0 -9\n", donor); }));
  ASSERT_TRUE(succeeded(map(folder.write("set.bed", "\x6c\x1b\x01\x38\x8e\xe3"))));
  EXPECT_EQ(pairs().text(0, "effect_allele") + pairs().text(0, "other_allele"), "AG");
  EXPECT_NEAR(pairs().number(0, "slope"), -from_vcf.number(0, "slope"), 1e-6);
}

}  // namespace
}  // namespace cellwarp::test
