#include "cellwarp/genotypes.hpp"

#include <gmock/gmock.h>
#include <htslib/vcf.h>

#include <numeric>

#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr double missing = -1;

struct Contents {
  std::vector<std::string> samples;
  std::vector<std::string> chromosomes;
  std::vector<Variant> variants;
  std::vector<std::vector<double>> rows;
  GenotypeReport report;
};

Contents read_all(const std::vector<std::filesystem::path>& paths,
                  const GenotypeOptions& options = {}) {
  const Context context({.device = "cpu", .threads = 2});
  const auto source = open_genotypes(context, paths, options);
  GenotypeBlock block;
  source->next(block);
  source->rewind();

  Contents contents = {source->samples()};
  while (source->next(block)) {
    for (Index v = 0; v < std::ssize(block.variants); ++v) {
      contents.chromosomes.push_back(block.chromosome);
      contents.variants.push_back(block.variants[v]);
      std::vector<double>& row = contents.rows.emplace_back();
      for (Index i = 0; i < std::ssize(contents.samples); ++i) {
        const double alleles = block.has_dosages() ? alleles_or(block.dosages(v, i), missing)
                                                   : alleles_or(block.calls(v, i), missing);
        row.push_back(std::round(alleles * 1e9) / 1e9);
      }
    }
  }
  contents.report = source->report();
  return contents;
}

class Genotypes : public ::testing::Test {
 protected:
  /// Spaces in `records` stand for tabs.
  std::string vcf(std::string records, const std::string& name = "g.vcf",
                  const std::string& samples = "a b c") const {
    records = "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT " + samples + "\n" + records;
    std::ranges::replace(records, ' ', '\t');
    return folder_.write(name,
                         "##fileformat=VCFv4.2\n##contig=<ID=1>\n##contig=<ID=X>\n"
                         "##FILTER=<ID=low,Description=\"\">\n"
                         "##INFO=<ID=R2,Number=1,Type=Float,Description=\"\">\n"
                         "##FORMAT=<ID=GT,Number=1,Type=String,Description=\"\">\n"
                         "##FORMAT=<ID=DP,Number=1,Type=Integer,Description=\"\">\n"
                         "##FORMAT=<ID=DS,Number=A,Type=Float,Description=\"\">\n" +
                             records);
  }

  std::string as_bcf(const std::string& text_path) const {
    htsFile* in = hts_open(text_path.c_str(), "r");
    htsFile* out = hts_open(folder_.path("g.bcf").c_str(), "wb");
    bcf_hdr_t* header = bcf_hdr_read(in);
    bcf1_t* record = bcf_init();
    EXPECT_EQ(bcf_hdr_write(out, header), 0);
    while (bcf_read(in, header, record) == 0) {
      EXPECT_EQ(bcf_write(out, header, record), 0);
    }
    bcf_destroy(record);
    bcf_hdr_destroy(header);
    hts_close(in);
    hts_close(out);
    return folder_.path("g.bcf");
  }

  std::string plink(const std::string& bytes, const std::string& bim) const {
    folder_.write("p.fam",
                  "0 a 0 0 0 -9\n0 b 0 0 0 -9\n0 c 0 0 0 -9\n0 d 0 0 0 -9\nf\te\t0 0 0 -9\n");
    folder_.write("p.bim", bim);
    return folder_.write("p.bed", bytes);
  }

  static void expect_refusal(const std::vector<std::filesystem::path>& paths,
                             const std::string& words) {
    EXPECT_THAT([&] { read_all(paths); },
                ThrowsMessage<InputError>(
                    AllOf(HasSubstr(paths.back().stem().string()), HasSubstr(words))));
  }

  TemporaryFolder folder_;
};

const char* const awkward_records =
    "1 10 plain A G . PASS . GT 0|1 1/1 0/0\n"
    "1 20 . A G . . . GT ./1 ./. 0/0/1\n"
    "1 30 multi A C,T . . . GT:DP 1/2:7 2|2 0/1:3\n"
    "1 40 failed A G . low . GT 0/1 0/1 0/1\n"
    "1 50 imputed A G . . R2=0.4 GT:DP:DS 0/1:5:0.952 1/1:5:. ./.\n"
    "1 60 both A C,T . . R2=0.9 DS 0.1,1.2345678 2e-3,0 .\n"
    "X 70 haploid A G . . . GT:DS 1:0.9 0:0 0/1:1.1\n"
    "X 80 calls A G . . . GT 1 0 .";

TEST_F(Genotypes, VcfAndBcfFollowTheSameRules) {
  const std::string text = vcf(awkward_records);
  for (const std::string& path : {text, as_bcf(text)}) {
    const Contents found = read_all({path});
    const std::vector<std::vector<double>> expected = {{1, 2, 0},
                                                       {missing, missing, missing},
                                                       {1, 0, 1},
                                                       {1, 2, 0},
                                                       {0.952, 2, missing},
                                                       {0.1, 0.002, missing},
                                                       {1.234568, 0, missing},
                                                       {1.8, 0, 1.1},
                                                       {2, 0, missing}};
    ASSERT_EQ(found.rows, expected) << path;
    EXPECT_EQ(found.variants[1].id, "1:20:A:G");
    EXPECT_EQ(found.variants[3].position, 30);
    EXPECT_EQ(found.variants[3].effect_allele + found.variants[3].other_allele, "TA");
    EXPECT_EQ(found.chromosomes.back(), "X");
    EXPECT_EQ(found.report.records, 8);
    EXPECT_EQ(found.report.records_with_dosages, 3);
    EXPECT_EQ(found.report.multiallelic, 2);
    EXPECT_EQ(found.report.failed_filter, 1);
  }
}

TEST_F(Genotypes, OptionsChooseRecordsAndFields) {
  const std::string text = vcf(awkward_records);
  for (const std::string& path : {text, as_bcf(text)}) {
    const Contents calls = read_all({path}, {.hard_calls = true, .keep_filtered = true});
    EXPECT_THAT(calls.rows[4], ElementsAre(1, 1, 1));
    EXPECT_THAT(calls.rows[5], ElementsAre(1, 2, missing));
    EXPECT_EQ(read_all({path}, {.min_imputation_r2 = 0.9}).report.low_imputation_r2, 1);
  }
}

TEST_F(Genotypes, FaultsAreNamedWithTheirPlace) {
  expect_refusal({vcf("1 10 v A G . . . GT 0/1 0/1\n")}, "line 10: it has 2 of the 3 samples");
  expect_refusal({vcf("1 10 v A G . . . GT 0/1 0/1 0/0 1/1\n")}, "more than the 3 samples");
  expect_refusal({vcf("1 10 v A G . . . GT 0/1 0/2 0/0\n")}, "sample 'b': cannot read '0/2'");
  expect_refusal({vcf("1 10 v A G . . . DS 0 1 2.5\n")}, "sample 'c': cannot read '2.5'");
  expect_refusal({as_bcf(vcf("1 10 v A G . . . DS 0 1 2.5\n"))}, "sample 'c': DS is 2.5");
  expect_refusal({vcf("1 ten v A G . . . GT 0/1 0/1 0/0\n")}, "POS is 'ten'");
  expect_refusal({vcf("1 10 v A")}, "truncated");
  expect_refusal({vcf("", "g.vcf", "a b a")}, "'a' twice");
  expect_refusal({vcf("", "g.vcf", "")}, "no samples");
  expect_refusal({folder_.write("table.tsv", "id\tx\na\t1\n")}, "#CHROM");
  expect_refusal({folder_.write("empty.vcf", "")}, "no genotypes");
  const std::string whole = read_bytes(as_bcf(vcf(awkward_records)));
  expect_refusal({folder_.write("cut.bcf", whole.substr(0, whole.size() - 40))}, "truncated");
}

TEST_F(Genotypes, PlinkCountsA1AndIsFoundByAnyOfItsNames) {
  plink({"\x6c\x1b\x01\xe4\x02\xff\x00", 7}, "1 v 0 10 G A\n23\t.\t0\t20\tT\tC\n");
  for (const char* name : {"p.bed", "p.bim", "p", "p.*"}) {
    const Contents found = read_all({folder_.path(name)});
    EXPECT_THAT(found.samples, ElementsAre("a", "b", "c", "d", "e"));
    EXPECT_THAT(found.rows,
                ElementsAre(ElementsAre(2, missing, 1, 0, 1), ElementsAre(0, 0, 0, 0, 2)));
    EXPECT_EQ(found.variants[0].effect_allele, "G");
    EXPECT_EQ(found.variants[1].id, "23:20:C:T");
  }
}

TEST_F(Genotypes, PlinkFilesMustFitTogether) {
  const std::string one = "1 v 0 10 G A\n";
  expect_refusal({plink("\x6c\x1b\x01\xe4\x02\xff", one)}, "truncated");
  expect_refusal({plink("\x6c\x1b\x01\xe4\x02", one + one)}, "truncated");
  expect_refusal({plink("\x6c\x1b\x01\xe4\x02\xe4\x02", one)}, "truncated");
  expect_refusal({plink({"\x6c\x1b\x00\xe4\x02", 5}, one)}, "sample-major");
}

TEST_F(Genotypes, SeveralFilesAreJoinedBySample) {
  const std::string second = vcf("2 5 v A G . . . GT 0/0 0/1 1/1\n", "chr2.vcf");
  vcf("10 5 w A G . . . GT 0/0 0/1 1/1\n", "chr10.vcf", "c a b");
  const Contents found = read_all({folder_.path("chr*.vcf")});
  EXPECT_THAT(found.chromosomes, ElementsAre("2", "10"));
  EXPECT_THAT(found.rows[1], ElementsAre(1, 2, 0));
  expect_refusal({second, vcf("", "other.vcf", "a b z")}, "same samples");
}

TEST_F(Genotypes, ASampleMapRenamesSamples) {
  const std::string path = vcf(awkward_records);
  EXPECT_THAT(
      read_all({path}, {.sample_map = folder_.write("map.csv", "vcf,donor\nc,007\na,7\n")}).samples,
      ElementsAre("7", "b", "007"));
  EXPECT_THROW(read_all({path}, {.sample_map = folder_.write("clash.tsv", "a\tb\n")}), InputError);
}

TEST_F(Genotypes, AUrlIsOnlyAMissingFile) {
  expect_refusal({"data:,genotypes.vcf"}, "data:,genotypes.vcf");
}

TEST_F(Genotypes, RealFilesHaveTheSumsOfBcftoolsAndPlink) {
  SKIP_WITHOUT_REFERENCE();
  const Tsv manifest(reference_file("formats/manifest.tsv"));
  Index checked = 0;
  for (Index row = 0; row < manifest.rows(); ++row) {
    const std::string& path = manifest.text(row, "path");
    if (path != "vcf/1kg_chr21.vcf.gz" && !path.starts_with("vcf/sim_imputed") &&
        manifest.text(row, "format") != "plink1") {
      continue;
    }
    const Contents found =
        read_all({reference_file("formats/" + path)},
                 {.hard_calls = manifest.text(row, "element") == "GT", .keep_filtered = true});
    double sum = 0;
    Index absent = 0;
    for (const std::vector<double>& values : found.rows) {
      absent += std::ranges::count(values, missing);
      sum += std::reduce(values.begin(), values.end());
    }
    EXPECT_EQ(found.report.records, manifest.number(row, "n_variants")) << path;
    EXPECT_EQ(absent, manifest.number(row, "n_missing")) << path;
    EXPECT_NEAR(sum + absent, manifest.number(row, "alt_dosage_sum"), 1e-6) << path;
    ++checked;
  }
  EXPECT_EQ(checked, 7);
}

}  // namespace
}  // namespace cellwarp::test
