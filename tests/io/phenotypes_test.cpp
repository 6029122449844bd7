#include "cellwarp/phenotypes.hpp"

#include <gmock/gmock.h>

#include "support/files.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::ThrowsMessage;

class Phenotypes : public ::testing::Test {
 protected:
  PhenotypeTable bed(const std::string& text) const {
    return read_phenotypes(context_, folder_.write("p.bed", text));
  }
  DonorTable table(const std::string& text) const {
    return read_donor_table(context_, folder_.write("c.txt", text), donors_);
  }
  static std::vector<double> values(const DonorTable& found) {
    return {found.values.values().begin(), found.values.values().end()};
  }

  Context context_{{.device = "cpu"}};
  TemporaryFolder folder_;
  std::vector<std::string> donors_ = {"007", "7", "c", "d"};
};

TEST_F(Phenotypes, BothLayoutsOfBedGiveOneBasedPositions) {
  for (const char* text :
       {"#chr\tstart\tend\tphenotype_id\t007\t7\n1\t99\t100\tg\t0.5\tNA\n",
        "#chr\tstart\tend\tid\tgid\tstrand\t007\t7\n1\t99\t1e+02\tg\t.\t-\t0.5\tNA\n"}) {
    const PhenotypeTable found = bed(text);
    EXPECT_THAT(found.donors, ElementsAre("007", "7"));
    EXPECT_EQ(found.phenotypes[0].start, 100);
    EXPECT_EQ(found.phenotypes[0].end, 100);
    EXPECT_EQ(found.values(0, 0), 0.5);
    EXPECT_THAT(found.values(0, 1), IsNan());
  }
}

TEST_F(Phenotypes, FaultyBedFilesAreRefused) {
  const std::string header = "#chr\tstart\tend\tid\ta\tb\n";
  const auto says = [](const char* words) { return ThrowsMessage<InputError>(HasSubstr(words)); };
  EXPECT_THAT([&] { bed("#chr\tstart\tend\tid\ta\ta\n1\t1\t2\tg\t1\t2\n"); }, says("'a' twice"));
  EXPECT_THAT([&] { bed(header + "1\t1\t2\tg\t1\t2\n1\t1\t2\tg\t1\t2\n"); }, says("'g' twice"));
  EXPECT_THAT([&] { bed(header + "1\t5\t2\tg\t1\t2\n"); }, says("from '5' to '2'"));
  EXPECT_THAT([&] { bed("1\t1\t2\tg\t1\t2\n1\t3\t4\th\t1\t2\n"); }, says("header"));
}

TEST_F(Phenotypes, DonorsMayBeRowsOrColumns) {
  for (const char* text :
       {"id\t7\t007\tc\nage\t1\t2\t3\npc\t4\t5\t6\n", "donor,age,pc\n7,1,4\n007,2,5\nc,3,6\n",
        "#FID IID age pc\n0 7 1 4\n0 007 2 5\n0 c 3 6\n", "7\t007\tc\nage\t1\t2\t3\npc\t4\t5\t6\n",
        "7\t1\t4\n007\t2\t5\nc\t3\t6\n", "age,donor,pc\n1,7,4\n2,007,5\n3,c,6\n",
        ",donor,age,pc\n7,7,1,4\n8,007,2,5\n9,c,3,6\n"}) {
    const DonorTable found = table(text);
    EXPECT_THAT(found.donors, ElementsAre("7", "007", "c")) << text;
    EXPECT_THAT(values(found), ElementsAre(1, 2, 3, 4, 5, 6)) << text;
  }
}

TEST_F(Phenotypes, TextBecomesIndicatorsButATypoIsRefused) {
  const DonorTable found = table("id,batch\n7,x\n007,z\nc,y\nd,NA\n");
  EXPECT_THAT(found.names, ElementsAre("batch=y", "batch=z"));
  EXPECT_THAT(values(found), ElementsAre(0, 0, 1, IsNan(), 0, 1, 0, IsNan()));
  EXPECT_THAT([&] { table("id,age\n7,31\n007,4o\nc,52\nd,47\n"); },
              ThrowsMessage<InputError>(HasSubstr("'4o'")));
  EXPECT_THAT([&] { table("id,age\nx,31\ny,40\n"); },
              ThrowsMessage<InputError>(HasSubstr("none of the donors")));
}

TEST_F(Phenotypes, VariablesAreJoinedByDonor) {
  const DonorTable joined = join_variables(table("id,a\n7,1\nc,2\n"), table("id,b\nd,3\n7,4\n"));
  EXPECT_THAT(joined.names, ElementsAre("a", "b"));
  EXPECT_THAT(values(joined), ElementsAre(1, 2, 4, IsNan()));
}

}  // namespace
}  // namespace cellwarp::test
