#include "stats/q_values.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "support/files.hpp"
#include "support/tsv.hpp"

namespace cellwarp::stats {
namespace {

TEST(QValues, RecoverTheShareOfAKnownMixture) {
  std::vector<double> p_values(400, 1e-6);
  for (int i = 0; i < 600; ++i) {
    p_values.push_back((i + 0.5) / 600);
  }
  p_values.push_back(NAN);
  EXPECT_NEAR(null_share(p_values, std::nullopt), 0.6, 1e-9);
  EXPECT_NEAR(null_share(p_values, 0.85), 0.6, 1e-9);
  EXPECT_EQ(null_share(p_values, 0), 1);
  const std::vector<double> q = q_values(p_values, 0.6);
  EXPECT_NEAR(q.front(), 0.6 * 1e-6 * 1000 / 400, 1e-18);
  EXPECT_TRUE(std::isnan(q.back()));
}

TEST(QValues, MatchTheRPackage) {
  SKIP_WITHOUT_REFERENCE();
  const test::Tsv table(test::reference_file("eqtl/edge/qvalue.tsv.gz"));
  const std::vector<double> p_values = table.numbers("p");
  const std::vector<double> smooth = q_values(p_values, null_share(p_values, std::nullopt));
  const std::vector<double> fixed = q_values(p_values, null_share(p_values, 0.85));
  for (Index i = 0; i < table.rows(); ++i) {
    ASSERT_NEAR(smooth[i] / table.number(i, "q_smooth"), 1, 1e-4);
    ASSERT_NEAR(fixed[i] / table.number(i, "q_lambda85"), 1, 1e-6);
  }
}

}  // namespace
}  // namespace cellwarp::stats
