#include "stats/chain_diagnostics.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/random.hpp"

namespace cellwarp::stats {
namespace {

constexpr Index chains = 8;
constexpr Index length = 4000;

/// Stationary standard normal chains with this correlation between neighbours.
std::vector<float> autoregressive(double correlation, std::uint64_t seed, Index draws = length) {
  Random random(seed);
  std::vector<float> values;
  for (Index chain = 0; chain < chains; ++chain) {
    double x = random.normal();
    for (Index i = 0; i < draws; ++i) {
      x = correlation * x + std::sqrt(1 - correlation * correlation) * random.normal();
      values.push_back(static_cast<float>(x));
    }
  }
  return values;
}

TEST(ChainDiagnostics, GivesTheKnownEffectiveSampleSize) {
  ChainDiagnostics diagnostics(chains, length);
  for (const double correlation : {-0.3, 0.0, 0.8}) {
    const DrawSummary summary = diagnostics.summarize(autoregressive(correlation, 1));
    const double expected = chains * length * (1 - correlation) / (1 + correlation);
    EXPECT_NEAR(summary.ess_bulk / expected, 1, 0.12);
    EXPECT_NEAR(summary.mcse_mean * std::sqrt(expected), 1, 0.08);
    EXPECT_LT(summary.rhat, 1.005);
  }
}

TEST(ChainDiagnostics, InterpolatesQuantilesOfValuesWithTiesAndBothSigns) {
  std::vector<float> values = autoregressive(0, 2);
  for (std::size_t i = 1; i < values.size(); i += 3) {
    values[i] = values[i - 1];
  }
  const DrawSummary summary = ChainDiagnostics(chains, length).summarize(values);
  std::ranges::sort(values);
  for (std::size_t i = 0; i < summary.quantiles.size(); ++i) {
    const double place = DrawSummary::probabilities[i] * (chains * length - 1);
    const auto below = static_cast<Index>(place);
    const double expected = values[below] + (place - below) * (values[below + 1] - values[below]);
    EXPECT_NEAR(summary.quantiles[i], expected, 1e-7);
  }
  EXPECT_NEAR(summary.ess_bulk / (chains * length), 0.6, 0.06);
}

TEST(ChainDiagnostics, MonteCarloErrorsMatchTheSpreadOverRuns) {
  constexpr int runs = 300;
  ChainDiagnostics diagnostics(chains, 500);
  double sd_scores = 0;
  double quantile_errors = 0;
  double quantile_estimates = 0;
  for (int run = 0; run < runs; ++run) {
    const DrawSummary summary = diagnostics.summarize(autoregressive(0.6, 10 + run, 500));
    sd_scores += std::pow((summary.sd - 1) / summary.mcse_sd, 2) / runs;
    quantile_errors += std::pow(summary.quantiles[4] - 1.959964, 2);
    quantile_estimates += std::pow(summary.mcse_highest_quantile, 2);
  }
  EXPECT_NEAR(sd_scores, 1, 0.25);
  EXPECT_NEAR(quantile_errors / quantile_estimates, 1, 0.25);
}

TEST(ChainDiagnostics, NoticesAChainThatIsShiftedOrWiderOrDrifts) {
  ChainDiagnostics diagnostics(chains, length);
  std::vector<float> shifted = autoregressive(0, 3);
  std::vector<float> wider = shifted;
  std::vector<float> drifting = shifted;
  for (Index i = 0; i < length; ++i) {
    shifted[i] += 1;
    wider[i] *= 3;
  }
  for (Index i = 0; i < chains * length; ++i) {
    drifting[i] += static_cast<float>(i % length) / length;
  }
  EXPECT_GT(diagnostics.summarize(shifted).rhat, 1.04);
  EXPECT_GT(diagnostics.summarize(wider).rhat, 1.04);
  EXPECT_GT(diagnostics.summarize(drifting).rhat, 1.02);
}

TEST(ChainDiagnostics, AConstantHasNoDiagnostics) {
  const DrawSummary summary = ChainDiagnostics(4, 8).summarize(std::vector<float>(32, 2));
  EXPECT_EQ(summary.mean, 2);
  EXPECT_EQ(summary.sd, 0);
  EXPECT_TRUE(std::isnan(summary.rhat));
}

}  // namespace
}  // namespace cellwarp::stats
