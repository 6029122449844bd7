#include "parsers.hpp"

#include "cellwarp/errors.hpp"
#include "core/random.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

/// Cuts the text short, or changes, removes or repeats a part of it.
std::string damaged(std::string text, Random& random) {
  const std::size_t place = random.below(text.size());
  const std::size_t length = 1 + random.below(4);
  switch (random.below(5)) {
    case 0:
      return text.erase(place);
    case 1:
      return text.erase(place, length);
    case 2:
      return text.insert(place, text.substr(random.below(text.size()), length));
    case 3:
      return text.insert(place, "4294967297");
    default:
      text[place] = static_cast<char>(random.below(256));
      return text;
  }
}

class Parser : public ::testing::TestWithParam<std::string> {
 protected:
  Parser() { std::filesystem::current_path(folder_.path()); }
  ~Parser() override { std::filesystem::current_path(earlier_folder_); }

 private:
  TemporaryFolder folder_;
  std::filesystem::path earlier_folder_ = std::filesystem::current_path();
};

TEST_P(Parser, ReadsItsExamplesAndFailsOnDamageOnlyWithAnInputError) {
  const FuzzTarget& target = fuzz_targets().at(GetParam());
  Random random(1);
  int refusals = 0;
  for (const std::string& example : target.examples) {
    target.parse(example);
    for (int trial = 0; trial < 200; ++trial) {
      const std::string input = damaged(example, random);
      SCOPED_TRACE(::testing::PrintToString(input));
      try {
        target.parse(input);
      } catch (const InputError&) {
        ++refusals;
      }
    }
  }
  EXPECT_GT(refusals, 20);
}

INSTANTIATE_TEST_SUITE_P(, Parser,
                         ::testing::Values("formula", "genes", "matrix_market", "motifs", "newick",
                                           "plink", "table", "zarr"));

}  // namespace
}  // namespace cellwarp::test
