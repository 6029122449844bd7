#include "cellwarp/motifs.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "support/files.hpp"

namespace cellwarp {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Motifs : public ::testing::Test {
 protected:
  std::vector<Motif> parse(const std::string& text) const {
    return read_motifs(folder_.write("motifs.txt", text));
  }

  std::vector<VariantSequence> sequences(const std::vector<Region>& regions) const {
    const std::string genome = ">chr2 other\nTTTT\n>chr1 first\r\nacgTA\r\nCNGGA\r\nTC\r\n";
    return read_variant_sequences(context_, folder_.write("genome.fa", genome), regions, 3);
  }

  const Context context_{{.device = "cpu"}};
  test::TemporaryFolder folder_;
};

TEST_F(Motifs, JasparAndMemeGiveTheSameCounts) {
  const Motif jaspar =
      parse(">M1 FOS::JUN\nA [ 10 0 ]\nC [ 0 2.5 ]\nG [0 7.5]\nT [ 0 0 ]\n\n>M2\n1\n2\n3\n4\n")[0];
  const Motif meme = parse(
      "MEME version 4\n\nALPHABET= ACGT\nBackground letter frequencies (from a file):\nA 0.3 C "
      "0.2\nG 0.2 T 0.3\n\n"
      "MOTIF M1 FOS::JUN\nletter-probability matrix: alength= 4 w= 2 nsites= 10 E= 0\n 1 0 0 0\n 0 "
      "0.25 0.75 0\nURL x\n")[0];
  EXPECT_EQ(jaspar.factor, "FOS::JUN");
  EXPECT_EQ(meme.factor, jaspar.factor);
  EXPECT_EQ(meme.counts, jaspar.counts);
  EXPECT_DOUBLE_EQ(meme.background[3], 0.3);
  EXPECT_EQ(parse("1 2\n3 4\n5 6\n7 8\n")[0].id, "motifs");
}

TEST_F(Motifs, DamagedFilesAreRefused) {
  for (const char* text : {"", ">M1\nA [1]\nC [1]\n", ">M1\n1 2\n1\n1\n1\n", ">M1\n1\n-1\n1\n1\n",
                           "MEME version 4\nMOTIF M1\nletter-probability matrix: w= 2\n1 0 0 0\n",
                           "MEME version 4\nMOTIF M1\n"}) {
    EXPECT_THAT([&] { parse(text); }, ThrowsMessage<InputError>(HasSubstr("motifs.txt"))) << text;
  }
}

TEST_F(Motifs, SequencesSpanLinesAndEndAtTheChromosomes) {
  const std::vector<Region> regions = {{"swapped", "", {"1", 10, 11}, "G", "T", false},
                                       {"symbolic", "", {"1", 1, 2}, "C", "<DEL>"},
                                       {"deletion", "", {"1", 4, 6}, "ac", "A"},
                                       {"absent", "", {"9", 0, 1}, "A", "C"},
                                       {"first", "", {"1", 0, 1}, "A", "C"}};
  EXPECT_THAT(sequences(regions),
              ElementsAre(FieldsAre(0, "GGA", "T", "G", "C"), FieldsAre(2, "CGT", "AC", "A", "NGG"),
                          FieldsAre(4, "", "A", "C", "CGT")));
}

TEST_F(Motifs, AWrongReferenceAlleleNamesTheLikelyCause) {
  for (const Index start : {1, 500}) {
    const std::vector<Region> regions = {{"rs1", "", {"1", start, start + 1}, "G", "C"}};
    EXPECT_THAT([&] { sequences(regions); },
                ThrowsMessage<InputError>(AllOf(HasSubstr("genome.fa"), HasSubstr("rs1"),
                                                HasSubstr("genome builds"),
                                                HasSubstr(start == 1 ? "swapped" : "0-based"))));
  }
  const std::vector<Region> elsewhere = {{"rs1", "", {"X", 0, 1}, "G", "C"}};
  EXPECT_THAT([&] { sequences(elsewhere); },
              ThrowsMessage<InputError>(HasSubstr("shares no chromosome")));
}

double site_score(const Motif& motif, std::string_view site) {
  double score = 0;
  for (std::size_t i = 0; i < site.size(); ++i) {
    const std::size_t base = std::string_view("ACGT").find(site[i]);
    const double total = std::reduce(motif.counts[i].begin(), motif.counts[i].end());
    score += base > 3 ? -INFINITY
                      : std::log2((motif.counts[i][base] + 0.8 * motif.background[base]) /
                                  (total + 0.8) / motif.background[base]);
  }
  return score;
}

/// With flanks one base shorter than the motif, every site covers the allele.
double best_score(const Motif& motif, std::string sequence) {
  double best = -INFINITY;
  for (int strand = 0; strand < 2; ++strand) {
    for (std::size_t start = 0; start + motif.counts.size() <= sequence.size(); ++start) {
      best = std::max(best, site_score(motif, sequence.substr(start, motif.counts.size())));
    }
    std::ranges::reverse(sequence);
    std::ranges::for_each(sequence,
                          [](char& base) { base = "TGCAN"[std::string_view("ACGTN").find(base)]; });
  }
  return best;
}

TEST_F(Motifs, DisruptionsMatchAnExhaustiveSearch) {
  constexpr int length = 5;
  Random random(1);
  Motif motif{.counts = std::vector<BaseValues>(length), .background = {0.3, 0.2, 0.2, 0.3}};
  for (BaseValues& position : motif.counts) {
    std::ranges::generate(position, [&] { return std::exp(2 * random.normal()); });
  }
  const auto tail = [&](double score) {
    double total = 0;
    for (int word = 0; word < 1 << (2 * length); ++word) {
      std::string site;
      double chance = 1;
      for (int i = 0; i < length; ++i) {
        site += "ACGT"[word >> (2 * i) & 3];
        chance *= motif.background[word >> (2 * i) & 3];
      }
      total += site_score(motif, site) >= score ? chance : 0;
    }
    return total;
  };
  const auto bases = [&](int count) {
    std::string text;
    std::generate_n(std::back_inserter(text), count, [&] { return "ACGT"[random.below(4)]; });
    return text;
  };
  std::vector<VariantSequence> variants;
  for (Index i = 0; i < 150; ++i) {
    variants.push_back(
        {i, i % 9 == 0 ? "N" + bases(3) : bases(4), bases(1), bases(1 + i % 3), bases(4)});
  }

  const std::vector<MotifDisruption> found =
      find_disruptions(context_, variants, {&motif, 1}, {.max_match_pval = 0.01});
  EXPECT_GT(found.size(), 10);
  for (const VariantSequence& variant : variants) {
    const double before = best_score(motif, variant.before + variant.reference + variant.after);
    const double after = best_score(motif, variant.before + variant.alternative + variant.after);
    const auto hit = std::ranges::find(found, variant.region, &MotifDisruption::region);
    if (hit == found.end()) {
      EXPECT_TRUE(std::abs(after - before) < 2 || tail(std::max(before, after) - 0.05) > 0.01);
      continue;
    }
    EXPECT_NEAR(hit->reference_score, before, 1e-9);
    EXPECT_NEAR(hit->alternative_score, after, 1e-9);
    EXPECT_GE(std::abs(after - before), 2);
    EXPECT_LE(std::min(hit->reference_match_pval, hit->alternative_match_pval), 0.01);
    EXPECT_GE(hit->reference_match_pval + 1e-12, tail(before - 1e-9));
    EXPECT_LE(hit->reference_match_pval - 1e-12, tail(before - 0.05));
  }
}

}  // namespace
}  // namespace cellwarp
