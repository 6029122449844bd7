#pragma once

// Summaries and convergence diagnostics of Markov chains, after Vehtari et al. (2021).

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::stats {

struct DrawSummary {
  static constexpr std::array<double, 5> probabilities = {0.025, 0.25, 0.5, 0.75, 0.975};

  double mean = 0;
  double sd = 0;
  std::array<double, 5> quantiles = {};
  /// The rest is NaN if all draws are equal.
  double mcse_mean = 0;
  double mcse_sd = 0;
  double mcse_lowest_quantile = 0;
  double mcse_highest_quantile = 0;
  double ess_bulk = 0;
  double ess_tail = 0;
  double rhat = 0;
};

/// Summarises one quantity after another. A copy serves another thread.
class ChainDiagnostics {
 public:
  /// `draws` is the length of a chain: even, and at least 8.
  ChainDiagnostics(Index chains, Index draws);

  /// `values` holds one chain after another, and no NaN.
  DrawSummary summarize(std::span<const float> values);

 private:
  struct Ranked {
    float value;
    std::uint32_t place;
  };
  struct Variances {
    double within;
    /// Within and between half chains.
    double pooled;
  };

  void sort(std::span<const float> values);
  double quantile(double probability) const;
  void set_normal_scores(std::span<const Ranked> ascending);
  void fold_around(double median);
  Variances centre_series();
  static double rhat(Variances variances);
  double ess(Variances variances) const;
  double quantile_ess(std::span<const float> values, double probability);
  double quantile_mcse(std::span<const float> values, double probability);

  Index halves_;
  Index length_;
  /// By the sum of the first and last place of a run of ties.
  std::shared_ptr<const std::vector<float>> normal_scores_;
  std::vector<Ranked> sorted_;
  std::vector<Ranked> spare_;
  std::vector<Index> run_ends_;
  /// The transformed draws whose diagnostics are being computed.
  std::vector<float> series_;
};

}  // namespace cellwarp::stats
