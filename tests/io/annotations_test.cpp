// Trees, intervals and genes.

#include <cmath>

#include "cellwarp/genome.hpp"
#include "cellwarp/tree.hpp"
#include "core/random.hpp"
#include "io/genome_build.hpp"
#include "io/name_join.hpp"
#include "support/counts.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Newick, ReadsQuotesCommentsAndAnyNumberOfChildren) {
  const Tree tree = parse_newick(
      "[&R] (('CD4+ T (naive)':1e-1,'Peyer''s':0.2[x],B mem)95:0.5,\n (NK_bright),)root;");
  ASSERT_EQ(tree.size(), 8);
  EXPECT_THAT(tree.children(0), ElementsAre(1, 5, 7));
  EXPECT_THAT(tree.leaves(), ElementsAre(2, 3, 4, 6, 7));
  EXPECT_EQ(tree.branch_length(2), 0.1);
  EXPECT_TRUE(std::isnan(tree.branch_length(4)));
  EXPECT_EQ(to_newick(tree),
            "(('CD4+ T (naive)':0.1,'Peyer''s':0.2,'B mem')95:0.5,(NK_bright),)root;\n");
}

TEST(Newick, HasNoLimitOfDepth) {
  constexpr int depth = 300'000;
  const std::string text = std::string(depth, '(') + "a" + std::string(depth, ')') + ";\n";
  EXPECT_TRUE(to_newick(parse_newick(text)) == text);
}

TEST(Newick, NamesThePlaceOfAFault) {
  EXPECT_THAT([] { parse_newick("(a,\n(b,c)"); },
              refuses_with("line 2, character 6: a '(' is never closed"));
  EXPECT_THAT([] { parse_newick("(a,b);(c,d);"); }, refuses_with("Give one tree"));
  EXPECT_THAT([] { parse_newick("(a:x,b);"); }, refuses_with("'x' is not a number"));
  EXPECT_THAT([] { parse_newick("('a,b);"); }, refuses_with("never ends"));
  EXPECT_THAT([] { parse_newick(""); }, refuses_with("starts with '('"));
}

TEST(Newick, RandomTextIsRefusedOrSurvivesARoundTrip) {
  constexpr std::string_view alphabet = "(((),,)):;'[]a1 ";
  Random random(1);
  int accepted = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string text = "(";
    for (std::uint32_t i = random.below(12); i > 0; --i) {
      text += alphabet[random.below(alphabet.size())];
    }
    std::string written;
    try {
      written = to_newick(parse_newick(text));
    } catch (const InputError&) {
      continue;
    }
    ASSERT_EQ(to_newick(parse_newick(written)), written) << text;
    ++accepted;
  }
  EXPECT_GT(accepted, 200);
}

TEST(Chromosomes, MatchAcrossSpellings) {
  ChromosomeIndex index;
  for (const char* name : {"chr1", "chrX", "chrM", "1"}) {
    index.add(name);
  }
  EXPECT_THAT(index.names(), ElementsAre("chr1", "chrX", "chrM"));
  EXPECT_EQ(index.find("Chr1"), 0);
  EXPECT_EQ(index.find("23"), 1);
  EXPECT_EQ(index.find("MT"), 2);
  EXPECT_EQ(index.find("11"), std::nullopt);
  index.add("29");  // Cattle, whose chromosome 23 is an autosome.
  EXPECT_EQ(index.find("23"), std::nullopt);
}

TEST(PeakNames, AreParsedFromTheRight) {
  for (const char* name : {"chrUn_KI-1:100-600", "chrUn_KI-1-100-600", "chrUn_KI-1_100_600"}) {
    EXPECT_EQ(parse_peak_name(name), (Interval{"chrUn_KI-1", 100, 600}));
  }
  for (const char* name : {"CD4", "HLA-A", "KRTAP5-1", "chr1:600-100", ":1-2"}) {
    EXPECT_EQ(parse_peak_name(name), std::nullopt) << name;
  }
}

TEST(IntervalIndex, FindsWhatComparingAllPairsFinds) {
  Random random(1);
  const auto draw = [&](const std::string& prefix) {
    const Index start = random.below(200);
    return Interval{prefix + std::to_string(random.below(3)), start,
                    start + random.below(random.below(9) == 0 ? 150 : 6)};
  };
  std::vector<Interval> intervals(300);
  std::ranges::generate(intervals, [&] { return draw("chr"); });
  const IntervalIndex index(intervals);
  for (int trial = 0; trial < 1000; ++trial) {
    const Interval query = draw("");
    std::vector<Index> expected;
    for (Index i = 0; i < std::ssize(intervals); ++i) {
      const Interval& other = intervals[i];
      if (other.chromosome == "chr" + query.chromosome &&
          std::max(other.start, query.start) < std::min(other.end, query.end)) {
        expected.push_back(i);
      }
    }
    ASSERT_EQ(index.overlapping(query), expected);
  }
}

TEST(Bed, ReadsTheSameHoweverSaved) {
  const TemporaryFolder folder;
  for (const char* content :
       {"chr1\t0\t100000\ta\nchr2\t5\t5\n", "track name=x\n# note\nchr1  0 1e+05 a\n\nchr2 5 5\n",
        "Peaks\nchrom,start,end,name\r\n\"chr1\",0,100000,a\r\nchr2,5,5,\r\n"}) {
    const BedFile bed = read_bed(folder.write("a.bed", content), 1);
    EXPECT_THAT(bed.intervals, ElementsAre(Interval{"chr1", 0, 100'000}, Interval{"chr2", 5, 5}));
    EXPECT_THAT(bed.extra_columns[0], ElementsAre("a", ""));
  }
  EXPECT_THAT([&] { read_bed(folder.write("a.bed", "1\t0\t5\n1\t9\t5\n")); },
              refuses_with("line 2: 9 to 5"));
  EXPECT_THAT([&] { read_bed(folder.write("a.bed", "1\t0\t5\n1\tx\t5\n")); },
              refuses_with("line 2: 'x'"));
  EXPECT_THAT([&] { read_bed(folder.write("a.bed", "# nothing\n")); },
              refuses_with("no intervals"));
}

TEST(Genes, HaveTheSameStartSitesFromGtfAndBed) {
  const TemporaryFolder folder;
  const std::string gtf =
      folder.write("genes",
                   "#!genome-build x\n"
                   "1\ts\texon\t90\t300\t.\t+\t.\tgene_id \"A\"; gene_name \"a;1\";\n"
                   "1\ts\tgene\t101\t200\t.\t+\t.\tlevel 2; gene_id A;\n"
                   "1\ts\texon\t501\t600\t.\t-\t.\tnote \"gene_id X\"; gene_id \"B\";\n"
                   "1\ts\texon\t801\t900\t.\t-\t.\tgene_id \"B\"\n");
  const std::string bed = folder.write("genes2", "1\t100\t200\tA\t0\t+\n1\t500\t900\tB\t0\t-\n");
  for (const std::string& path : {gtf, bed}) {
    const std::vector<Gene> genes = read_genes(path);
    ASSERT_EQ(genes.size(), 2U);
    EXPECT_EQ(genes[0].tss(), 101);
    EXPECT_EQ(genes[1].tss(), 900);
    EXPECT_EQ(genes[1].id, "B");
    EXPECT_EQ(genes[1].body, (Interval{"1", 500, 900}));
  }
  EXPECT_EQ(read_genes(gtf)[0].symbol, "a;1");
  EXPECT_THAT([&] { read_genes(folder.write("gff", "1\ts\tgene\t1\t2\t.\t+\t.\tID=A\n")); },
              refuses_with("GFF3"));
}

TEST(Genes, AreFoundByIdOrSymbolButNeverGuessed) {
  const std::vector<Gene> genes = {{"ENSG00000000001.3", "TBCE", {"chr1"}},
                                   {"ENSG00000000002.1", "TBCE", {"chr1"}},
                                   {"ENSG00000000003.1", "CD99", {"chrX"}},
                                   {"ENSG00000000003.1_PAR_Y", "CD99", {"chrY"}},
                                   {"AL627309.1", "", {"chr1"}}};
  const GeneIndex index(genes);
  EXPECT_THAT(index.find("ENSG00000000001"), ElementsAre(0));
  EXPECT_THAT(index.find("ENSG00000000002.9"), ElementsAre(1));
  EXPECT_THAT(index.find("TBCE"), ElementsAre(0, 1));
  EXPECT_THAT(index.find("CD99"), ElementsAre(2));
  EXPECT_THAT(index.find("TBCE-1"), ElementsAre());
  EXPECT_THAT(index.find("AL627309.5"), ElementsAre());
}

TEST(GenomeBuild, IsTakenOnlyFromClearHeaders) {
  const TemporaryFolder folder;
  const auto build_of = [&](const std::string& header) {
    return io::find_coordinates(folder.write("file", header)).value_or(io::Coordinates()).build;
  };
  EXPECT_EQ(build_of("##reference=hg19.fa\n##contig=<ID=1,length=248956422>\n"), "GRCh38");
  EXPECT_EQ(build_of("# reference_path=/refdata-mm10\nchr1\t1\t2\tA\n"), "GRCm38");
  EXPECT_EQ(build_of("##description: the human genome (GRCh38), mapped to GRCh37\n"), "");
  EXPECT_EQ(build_of("##bcftools_viewCommand=view hg19/all.vcf\n"), "");
}

TEST(NameJoin, SuggestsTheRewriteThatWouldMatch) {
  const auto explain = [](const std::string& a, const std::string& b) {
    return io::explain_mismatch({&a, 1}, {&b, 1});
  };
  EXPECT_THAT(explain("HC-01", "HC.01"), HasSubstr("R changes names"));
  EXPECT_THAT(explain("007", "7"), HasSubstr("read as numbers"));
  EXPECT_THAT(explain("ACGT-1", "ACGT"), HasSubstr("by a suffix"));
  EXPECT_THAT(explain("lib1_ACGT-1", "ACGT-1"), HasSubstr("by a prefix"));
  EXPECT_EQ(explain("a", "b"), "One has 'a'; the other has 'b'");
}

}  // namespace
}  // namespace cellwarp::test
