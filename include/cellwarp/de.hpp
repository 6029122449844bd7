#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/counts.hpp"
#include "cellwarp/formula.hpp"

namespace cellwarp {

enum class DeModel {
  /// MAST's two parts: logistic for detection, and Gaussian for the log expression where detected.
  hurdle,
  negative_binomial,
};

/// The distribution of the negative binomial model's random effects.
enum class NbEffect {
  /// Gamma for a single random intercept, else log-normal.
  automatic,
  gamma,
  lognormal,
};

struct DeOptions {
  std::string formula;
  /// A term, a coefficient or a contrast; see `make_contrast`.
  std::string test;
  /// The reference level of a factor, by column.
  std::map<std::string, std::string> references;

  DeModel model = DeModel::hurdle;
  NbEffect nb_effect = NbEffect::automatic;
  /// As lme4's nAGQ. With 0, the coefficients are those of the joint mode with the random effects.
  int nagq = 1;
  /// Puts a weak normal prior on the logistic or negative binomial coefficients. A hurdle model
  /// without random terms always has it.
  bool prior = false;

  /// The values are already on a log scale, of base `log_base`, with 0 for undetected.
  bool normalized = false;
  double log_base = 2;
  /// A column. Empty takes each cell's sum over all genes.
  std::string library_size;
  /// The genes to fit, in rising order. Absent takes all.
  std::optional<std::vector<Index>> genes;
  /// A gene that is detected in a smaller share of the cells is not fitted.
  double min_detected = 0;

  /// A column: each of its levels is fitted on its own.
  std::string by;
  /// The columns that name samples and individuals. Empty infers them.
  std::string sample;
  std::string individual;
  /// Fits a formula that the design check rejects. No gene then has a `pval`.
  bool force_formula = false;
  /// Also fits separate slopes within and between individuals, and tests their difference.
  bool split = false;

  /// Keeps only the samples of these names.
  std::optional<std::vector<std::string>> samples;
  /// Draws this many cells from each sample, and leaves out samples with fewer. 0 takes all.
  Index cells_per_sample = 0;
  std::uint64_t seed = 1;
};

enum class DeStatus {
  ok,
  /// Detected in every cell, so only the level of expression is tested.
  all_detected,
  /// Undetected, or always detected, in a group of cells, so some coefficient has no finite
  /// estimate. The test holds.
  separation,
  /// The detected cells are too few, or in too few groups, to test the level of expression.
  detection_only,
  // The others have no p-value.
  not_detected,
  too_few_cells,
  not_testable,
  not_converged,
  formula_rejected,
};

std::string_view to_string(DeStatus status);

constexpr bool has_p_value(DeStatus status) {
  return status < DeStatus::not_detected;
}

inline constexpr double not_estimated = std::numeric_limits<double>::quiet_NaN();

/// One regression of one gene.
struct PartResult {
  bool fitted = false;
  /// By column of the design; NaN where the data do not determine it. Empty unless fitted.
  std::vector<double> coefficients;
  std::vector<double> errors;
  /// By `DeFit::spread_names`: standard deviations and correlations of the random effects.
  std::vector<double> spreads;
  /// A variance is 0, or a correlation is 1 or -1.
  bool singular = false;
  /// The residual standard deviation, or the negative binomial's size.
  double dispersion = not_estimated;
  double log_likelihood = 0;
  /// Twice the gain in log-likelihood from the tested columns, and how many of them count.
  double lrt = 0;
  Index df = 0;
  /// The calibrated test of this part alone, and its denominator degrees of freedom.
  double log_p = not_estimated;
  double denominator_df = not_estimated;
};

struct DeGene {
  DeStatus status = DeStatus::ok;
  Index detected = 0;
  /// At the covariate means, with a 95% interval. NaN for a test of several columns.
  double log2fc = not_estimated;
  double ci_low = not_estimated;
  double ci_high = not_estimated;
  /// The natural log of the calibrated p-value.
  double log_p = not_estimated;
  double fdr = not_estimated;

  /// The hurdle model's Gaussian part, or the negative binomial model.
  PartResult expression;
  PartResult detection;
  /// The natural log of MAST's chi-squared hurdle p-value, or of NEBULA's Wald p-value.
  double peer_log_p = not_estimated;
  /// MAST's fold change, with the other columns at 0, and its variance.
  double peer_fold_change = not_estimated;
  double peer_fold_variance = not_estimated;
  /// Without random terms: the residual variance before and after shrinkage across genes.
  double raw_variance = not_estimated;
  double shrunk_variance = not_estimated;
};

/// The slopes of one gene within and between individuals.
struct SplitResult {
  double log2fc_within = not_estimated;
  double log2fc_between = not_estimated;
  /// For their difference.
  double log_p = not_estimated;
  double fdr = not_estimated;
  /// They differ at a false discovery rate of 0.05, and have opposite signs.
  bool reversal = false;
};

struct ColumnDiagnosis {
  std::string name;
  /// The shares of its sum of squares over cells.
  double between_individuals = 0;
  double between_samples = 0;
  double within_samples = 0;
  /// Variance inflation factors, on cells and on the samples' means.
  double vif_cells = not_estimated;
  double vif_samples = not_estimated;
};

/// What the metadata alone say about a formula.
struct DesignReport {
  /// Why the formula is rejected, and the one to use instead. Empty if it is accepted.
  std::string problem;
  std::string suggested_formula;
  std::vector<std::string> warnings;

  /// The columns that were taken to name samples and individuals.
  std::string sample;
  std::string individual;
  std::vector<std::string> sample_names;
  std::vector<Index> sample_cells;
  Index cells = 0;
  Index individuals = 0;
  /// The groups that replicate the tested predictor, or "cells", and the degrees of freedom that
  /// they leave.
  std::string replicates;
  Index replicate_df = 0;

  /// The levels of each covariate, reference first; none for a numeric one.
  std::map<std::string, std::vector<std::string>> covariates;
  std::vector<ColumnDiagnosis> columns;
  std::vector<std::string> dropped_columns;
};

/// The results for one set of cells.
struct DeFit {
  /// The level of `DeOptions::by`, or empty.
  std::string group;
  DesignReport design;
  std::vector<std::string> coefficient_names;
  /// Such as `sd_sample`, `sd_sample.age` and `cor_sample`; none without random terms.
  std::vector<std::string> spread_names;
  NbEffect nb_effect = NbEffect::automatic;
  /// The prior of the residual variances, for a hurdle model without random terms.
  double prior_variance = not_estimated;
  double prior_df = not_estimated;
  /// In the order of `DeOptions::genes`. `split` is empty unless it was asked for.
  std::vector<DeGene> genes;
  std::vector<SplitResult> split;
};

/// Checks the design, then fits a mixed model to each gene. Timed as stage "fit".
/// Equal bits for any thread count and memory budget.
///
/// If the formula names `cngeneson` or `pc_mito` and `cells` lacks it, it is computed, with
/// `gene_symbols` telling the mitochondrial genes. Throws InputError for a formula that the design
/// check rejects, naming the one to use.
std::vector<DeFit> differential_expression(const Context& context, const CountSource& counts,
                                           std::span<const std::string> gene_symbols,
                                           const ColumnTable& cells, const DeOptions& options);

}  // namespace cellwarp
