#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"
#include "cellwarp/population_tree.hpp"

namespace cellwarp {

/// What is known of the samples of an abundance study.
struct SampleDesign {
  std::vector<std::string> samples;
  /// The columns of `values`, with factors and interactions expanded, and without an intercept.
  std::vector<std::string> covariates;
  /// Samples x covariates, in their own units.
  Matrix<double> values;
  /// Each sample's donor. Empty if every sample has a donor of its own.
  std::vector<std::string> donors;
};

struct AbundanceStudy {
  PopulationTree tree;
  SampleDesign design;
  /// Cells, samples x leaves.
  Matrix<double> counts;
  /// A measured total for each sample, such as cells per volume; NaN if missing. May be empty.
  std::vector<double> totals;
};

/// A change between two settings of the covariates, in their own units. NaN stands for the mean.
struct AbundanceContrast {
  std::string name;
  std::vector<double> from;
  std::vector<double> to;
};

enum class AbundancePrior {
  /// Each node's effect has a heavy-tailed scale of its own, so a lone change keeps its size.
  horseshoe,
  /// The effects of a level share one normal distribution.
  normal,
};

struct AbundanceOptions {
  AbundancePrior prior = AbundancePrior::horseshoe;
  /// With the horseshoe, the prior median of each level's scale of log fold changes.
  double effect_scale = 0.07;
  /// Reported after the contrast that each covariate has by default.
  std::vector<AbundanceContrast> contrasts;
  /// A log fold change smaller than this counts as no change.
  double threshold = 0.1;

  /// Sampling goes on until every quantity has this bulk and tail ESS, and at most this R-hat.
  Index min_ess = 1000;
  double max_rhat = 1.01;
  /// A multiple of 8. Each eight chains run together on one thread.
  Index chains = 16;
  /// Draws in each chain after which a fit fails. 0 takes 10,000, or more for a large `min_ess`.
  Index max_draws = 0;
  std::uint64_t seed = 0;

  bool predictive_checks = true;
  bool keep_draws = false;
};

enum class QuantityKind : std::uint8_t {
  log_share,
  lfc_total,
  lfc_parent,
  own_effect,
  lfc_absolute,
  sigma,
  cor,
  tau,
  kappa,
  sigma_kappa,
  log_phi,
  sigma_total,
};

const char* name_of(QuantityKind kind);

/// The posterior of one quantity. What does not apply is empty or NaN.
struct PosteriorRow {
  static constexpr std::array<double, 5> probabilities = {0.025, 0.25, 0.5, 0.75, 0.975};
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();

  QuantityKind kind = QuantityKind::log_share;
  /// A contrast, a covariate, "baseline", or the pair "a:b" of a correlation.
  std::string covariate;
  Index level = 0;
  std::string node;

  double mean = none;
  double sd = none;
  std::array<double, 5> quantiles = {};
  double mcse_mean = none;
  double mcse_sd = none;
  double mcse_lowest_quantile = none;
  double mcse_highest_quantile = none;
  double ess_bulk = none;
  double ess_tail = none;
  double rhat = none;

  /// The probabilities of a change beyond the threshold.
  double p_up = none;
  double p_down = none;
  /// The expected share of false calls among this kind and contrast's rows at least as certain.
  double q_value = none;
  /// The estimate from this node's counts alone, without any prior.
  double unpooled = none;

  /// The names as one, such as "lfc_parent[old,2,NK]".
  std::string label() const;
};

/// One statistic of one node's counts, beside the same statistic of replicated studies.
struct PredictiveCheck {
  Index node = 0;
  /// "mean_log_share", "sd_log_share", "zero_share" or "largest_share", over the samples.
  std::string statistic;
  double observed = 0;
  /// The mean over replicates, and P(replicate > observed) + P(equal) / 2.
  struct Replicated {
    double mean = 0;
    double p_greater = 0;
    bool flagged() const { return p_greater < 0.01 || p_greater > 0.99; }
  };
  Replicated same_donors;
  Replicated new_donors;
};

/// A count that fewer than one replicate in a thousand reaches. It stays in the fit.
struct OutlyingCount {
  Index sample = 0;
  Index leaf = 0;
  double expected = 0;
  double tail_probability = 0;
};

struct SamplerReport {
  Index chains = 0;
  /// Iterations of each chain.
  Index warmup = 0;
  Index draws = 0;
  Index divergences = 0;
  /// Draws whose trajectory the limit on steps cut short.
  Index step_limit_hits = 0;
  /// Over all chains, warm-up included.
  Index gradients = 0;
  double step_size = 0;
  double acceptance = 0;
  double min_ess = 0;
  double max_rhat = 0;
};

struct AbundanceResult {
  std::vector<PosteriorRow> posterior;
  /// If kept: a row for each row of `posterior`, with one chain after another.
  Matrix<float> draws;
  std::vector<PredictiveCheck> checks;
  std::vector<OutlyingCount> outliers;
  SamplerReport sampler;
};

/// The chains did not agree within `max_draws`, or kept diverging.
class ConvergenceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Fits the compositional negative-binomial model of docs/abundance.md by Hamiltonian Monte Carlo,
/// on the CPU whatever the device. Timed as stages "sampling", "summary" and "checks". Equal bits
/// for any thread count.
///
/// Throws InputError for a count that is negative or fractional, a sample without cells, and a
/// design of deficient rank.
AbundanceResult fit_abundance(const Context& context, const AbundanceStudy& study,
                              const AbundanceOptions& options = {});

}  // namespace cellwarp
