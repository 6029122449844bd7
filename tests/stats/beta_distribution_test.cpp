#include "stats/beta_distribution.hpp"

#include <gtest/gtest.h>

#include <boost/math/special_functions/beta.hpp>
#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/trigamma.hpp>
#include <numbers>

#include "stats/cauchy_combination.hpp"
#include "stats/student_t.hpp"

namespace cellwarp::stats {
namespace {

TEST(GammaFunctions, AgreeWithBoost) {
  for (const double x : {1e-4, 0.3, 1.0, 2.5, 9.99, 10.0, 489.0, 3e6}) {
    EXPECT_NEAR(log_gamma(x), std::lgamma(x), 1e-13 * (1 + std::fabs(std::lgamma(x))));
    EXPECT_NEAR(digamma(x), boost::math::digamma(x), 1e-13 * (1 + 1 / x));
    EXPECT_NEAR(trigamma(x) / boost::math::trigamma(x), 1, 1e-12);
  }
}

TEST(BetaDistribution, BothTailsAgreeWithBoost) {
  for (const double a : {0.5, 1.06, 14.0}) {
    for (const double b : {0.5, 3.0, 301.4}) {
      for (const double x : {1e-12, 1e-3, 0.02, 0.5, 0.8}) {
        const LogTails tails = BetaDistribution(a, b).log_tails(std::log(x), std::log1p(-x));
        EXPECT_NEAR(tails.lower, std::log(boost::math::ibeta(a, b, x)), 1e-10);
        EXPECT_NEAR(tails.upper, std::log(boost::math::ibetac(a, b, x)), 1e-10);
      }
    }
  }
}

TEST(StudentT, InterpolatedTailAgreesWithBoost) {
  for (const double df : {1.0, 2.0, 26.0, 978.0, 60000.0}) {
    const StudentT test(df);
    for (double t = 1e-3; t < 25; t = 1.07 * t + 1e-3) {
      const double expected = boost::math::ibetac(0.5, df / 2, t * t / (df + t * t));
      ASSERT_NEAR(test.log_p(-t), std::log(expected), 1e-9) << "t " << t << ", df " << df;
    }
    EXPECT_EQ(test.log_p(0), 0);
    EXPECT_EQ(test.log_p(INFINITY), -INFINITY);
    EXPECT_TRUE(std::isnan(test.log_p(NAN)));
  }
}

TEST(StudentT, GoesBelowTheRangeOfADouble) {
  EXPECT_NEAR(StudentT(978).log_p(60) * std::numbers::log10e, -329.336034552517, 1e-10);
}

TEST(StudentT, CriticalValuesInvertTheTail) {
  EXPECT_NEAR(StudentT(6).interval_multiplier(), 2.44691185114497, 1e-12);
  const StudentT test(336);
  EXPECT_NEAR(test.log_p(test.critical_value(1e-30)), std::log(1e-30), 1e-9);
}

double combined_log_p(std::initializer_list<double> log_p_values) {
  CauchyCombination whole;
  for (const double log_p : log_p_values) {
    CauchyCombination one;
    one.add(std::exp(log_p), log_p);
    whole.add(one);
  }
  return whole.log_p();
}

TEST(CauchyCombination, WorkedExamples) {
  using std::log;
  EXPECT_NEAR(combined_log_p({log(0.01), log(0.5), NAN, log(0.9)}), log(0.03310336641341091),
              1e-13);
  EXPECT_NEAR(combined_log_p({log(1e-20), log(0.01), log(0.5), log(0.9)}), log(4e-20), 1e-13);
  EXPECT_NEAR(combined_log_p({-2000, -2000, log(0.3), log(0.7)}), -2000 + log(2), 1e-12);
}

TEST(CauchyCombination, APValueOfOneDoesNotSwampTheRest) {
  using std::log;
  EXPECT_NEAR(combined_log_p({0, log(0.01), log(0.2), log(0.3)}),
              combined_log_p({log(0.75), log(0.01), log(0.2), log(0.3)}), 1e-13);
  EXPECT_EQ(combined_log_p({0}), 0);
}

}  // namespace
}  // namespace cellwarp::stats
