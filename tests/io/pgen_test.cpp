#include "cellwarp/genotypes.hpp"
#include "core/random.hpp"
#include "support/counts.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

/// Each variant's effect allele, and its dosages with -1 for missing.
using Rows = std::vector<std::pair<std::string, std::vector<double>>>;

Rows read_rows(const std::string& path, const GenotypeOptions& options = {}) {
  const Context context({.device = "cpu", .threads = 1});
  const std::unique_ptr<GenotypeSource> source = open_genotypes(context, {path}, options);
  Rows rows;
  for (GenotypeBlock block; source->next(block);) {
    for (Index i = 0; i < std::ssize(block.variants); ++i) {
      rows.emplace_back(block.variants[i].effect_allele, 0);
      for (Index j = 0; j < std::ssize(source->samples()); ++j) {
        const Dosage dosage =
            block.has_dosages() ? block.dosages(i, j) : to_dosage(block.calls(i, j));
        rows.back().second.push_back(
            dosage == missing_dosage ? -1 : static_cast<double>(dosage) / dosage_per_allele);
      }
    }
  }
  return rows;
}

struct Record {
  std::string alt;
  std::uint8_t type;
  std::vector<std::uint8_t> bytes;
};

/// Five samples, in every layout of calls and of dosages.
const std::vector<Record> records = {
    {"packed", 0x00, {0b11'10'01'00, 0b01}},
    {"patched", 0x02, {1, 4, 2}},
    {"swapped", 0x03, {0}},
    {"one_bit", 0x01, {0b01'01, 0b00110, 1, 0, 3}},
    {"sparse", 0x06, {2, 1, 0b00'01, 2}},
    {"listed_dosage", 0x24, {0, 1, 3, 0x00, 0x20}},
    {"phased_masked_dosage", 0x70, {0b00'00'01'01, 0, 0b011, 0b1, 0b10000, 0x00, 0x10}},
    {"all_dosages", 0x47, {0, 0, 0, 0, 0x40, 0, 0x80, 0xff, 0xff, 0, 0x60}},
    {"C,G", 0x08, {0b10'10'01'01, 0b10, 0x00, 0b10, 0b110, 0b10}},
};

const Rows expected = {
    {"packed", {0, 1, 2, -1, 1}},
    {"patched", {0, 1, 2, -1, 2}},
    {"swapped", {2, 1, 0, -1, 1}},
    {"one_bit", {-1, 2, 2, 1, 1}},
    {"sparse", {2, 1, 2, 0, 2}},
    {"listed_dosage", {0, 0, 0, 0.5, 0}},
    {"phased_masked_dosage", {1, 1, 0, 0, 0.25}},
    {"all_dosages", {0, 1, 2, -1, 1.5}},
    {"C", {1, 0, 2, 1, 0}},
    {"G", {0, 1, 0, 1, 2}},
};

class Pgen : public ::testing::Test {
 protected:
  Pgen() {
    const auto count = static_cast<char>(records.size());
    pgen = {0x6c, 0x1b, 0x10, count, 0, 0, 0, 5, 0, 0, 0, 0x04, static_cast<char>(20 + 2 * count),
            0,    0,    0,    0,     0, 0, 0};
    std::string lengths;
    std::string bodies;
    for (const Record& record : records) {
      pgen += static_cast<char>(record.type);
      lengths += static_cast<char>(record.bytes.size());
      bodies.append(record.bytes.begin(), record.bytes.end());
      pvar += "1\t100\t.\tA\t" + record.alt + (record.alt == "sparse" ? "\tR2=0.1\n" : "\t.\n");
    }
    pgen += lengths + bodies;
    folder.write("set.pvar", pvar);
    folder.write("set.psam", "#IID\tSEX\na\t1\nb\t1\nc\t1\nd\t1\ne\t1\n");
    folder.write("set.pgen", pgen);
  }

  const TemporaryFolder folder;
  std::string pgen;
  std::string pvar = "##note\n#CHROM\tPOS\tID\tREF\tALT\tINFO\n";
};

TEST_F(Pgen, DecodesEveryLayoutUnderAnyOfItsNames) {
  for (const char* name : {"set", "set.pgen", "set.pvar", "set.psam"}) {
    EXPECT_EQ(read_rows(folder.path(name)), expected);
  }
  EXPECT_EQ(read_rows(folder.path("set"), {.hard_calls = true})[5].second[3], 0);
  EXPECT_EQ(read_rows(folder.path("set"), {.min_imputation_r2 = 0.3})[4].first, "listed_dosage");
}

TEST_F(Pgen, RefusesFilesThatDoNotBelongTogether) {
  const auto read = [&] { read_rows(folder.path("set")); };
  folder.write("set.pvar", pvar + "1\t200\t.\tA\tC\t.\n");
  EXPECT_THAT(read, refuses_with("lists more"));
  folder.write("set.psam", "0 a 0 0 1 -9\n");
  EXPECT_THAT(read, refuses_with("has 5 samples"));
  std::filesystem::remove(folder.path("set.psam"));
  EXPECT_THAT(read, refuses_with("set.psam beside it"));
}

TEST_F(Pgen, DamageIsRefusedOrGivesValidDosages) {
  for (std::size_t size = 3; size < pgen.size(); ++size) {
    EXPECT_THROW(read_rows(folder.write("set.pgen", pgen.substr(0, size))), InputError) << size;
  }
  Random random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    std::string damaged = pgen;
    damaged[3 + random.below(pgen.size() - 3)] = static_cast<char>(random.bits());
    try {
      for (const auto& [allele, dosages] : read_rows(folder.write("set.pgen", damaged))) {
        ASSERT_LE(std::ranges::max(dosages), 2);
      }
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), ::testing::HasSubstr("set.pgen"));
    }
  }
}

TEST(PgenReference, AgreesWithTheVcfItWasMadeFrom) {
  SKIP_WITHOUT_REFERENCE();
  EXPECT_TRUE(read_rows(reference_file("formats/plink/sim_edge_calls")) ==
              read_rows(reference_file("formats/vcf/sim_edge_calls.vcf")));
  EXPECT_TRUE(read_rows(reference_file("eqtl/geuvadis/plink2")) ==
              read_rows(reference_file("eqtl/geuvadis/genotypes.vcf.gz")));
}

}  // namespace
}  // namespace cellwarp::test
