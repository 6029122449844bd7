#include "de/calibrated_test.hpp"

#include <algorithm>
#include <cmath>

#include "de/distributions.hpp"
#include "de/small_algebra.hpp"
#include "stats/symmetric_eigen.hpp"
#include "stats/tails.hpp"

namespace cellwarp::de {
namespace {

constexpr double least_df = 0.5;
constexpr double most_df = 1e6;

/// Samples can agree closely by chance, above all in small counts. So the variance of an estimate
/// is at least this share of what the fitted model gives: the 5% quantile of chi-squared over its
/// degrees of freedom, by Wilson and Hilferty's formula.
double least_variance_ratio(double df) {
  const double spread = 2 / (9 * df);
  return std::max(0.01, std::pow(1 - spread - 1.645 * std::sqrt(spread), 3));
}

/// The contrast, recombined so that its estimates are independent with equal variances.
struct WhitenedContrast {
  std::vector<double> estimates;
  /// Row i is JA S^-1 c_i: the weights that estimate i puts on the random effects.
  std::vector<std::vector<double>> weights;
  /// The geometric mean of their variances before that.
  double mean_variance = 0;
};

std::optional<WhitenedContrast> whiten(const WorkingModel& working,
                                       const Matrix<double>& contrast) {
  Matrix<double> solved = contrast;
  for (Index i = 0; i < solved.rows(); ++i) {
    working.schur().solve(solved.row(i));
  }
  const Matrix<double> covariance = times_transposed(solved, contrast);
  const stats::Cholesky factor(covariance);
  if (factor.rank() < contrast.rows()) {
    return std::nullopt;
  }

  const double mean_log_variance = factor.log_determinant() / static_cast<double>(contrast.rows());
  WhitenedContrast result{.mean_variance = std::exp(mean_log_variance) * working.scale()};
  for (Index i = 0; i < contrast.rows(); ++i) {
    result.estimates.push_back(dot(contrast.row(i), working.coefficients()));
  }
  factor.solve_lower(result.estimates);
  std::vector<double> column(contrast.rows());
  for (Index j = 0; j < solved.cols(); ++j) {
    for (Index i = 0; i < solved.rows(); ++i) {
      column[i] = solved(i, j);
    }
    factor.solve_lower(column);
    for (Index i = 0; i < solved.rows(); ++i) {
      solved(i, j) = column[i];
    }
  }
  for (Index i = 0; i < solved.rows(); ++i) {
    result.weights.push_back(working.to_effects(solved.row(i)));
  }
  return result;
}

/// x' M^-1 x, with the eigenvalues of M held at `floor` or above.
double inverse_form(const Matrix<double>& ratios, std::span<const double> x, double floor) {
  if (ratios.rows() == 1) {
    return x[0] * x[0] / std::max(ratios(0, 0), floor);
  }
  const EigenPairs pairs = symmetric_eigen(ratios);
  double sum = 0;
  for (Index j = 0; j < ratios.rows(); ++j) {
    double along = 0;
    for (Index i = 0; i < ratios.rows(); ++i) {
      along += pairs.vectors(i, j) * x[i];
    }
    sum += along * along / std::max(pairs.values[j], floor);
  }
  return sum;
}

/// The covariance of the variance parameters' estimates.
Matrix<double> variance_errors(const WorkingModel::Derivatives& derivatives) {
  // The ridge gives a variance that the data say nothing about a huge error, not none.
  Matrix<double> information = derivatives.information;
  for (Index k = 0; k < information.rows(); ++k) {
    information(k, k) += 1e-9 * derivatives.plain_information(k, k);
  }
  return stats::Cholesky(information).inverse();
}

/// Where a variance is underestimated, a few large samples get all the weight, and the test loses
/// its degrees of freedom. So the weights are those of variances one standard error larger.
void raise_variances(WorkingModel& working) {
  const WorkingModel::Derivatives& derivatives = working.differentiate();
  std::vector<double> variances = working.variances();
  for (const CovarianceBlock& block : working.model().random.blocks) {
    for (Index j = 0; j < block.size; ++j) {
      const Index k = block.parameter(j, j);
      const double information =
          std::max(derivatives.information(k, k), 0.01 * derivatives.plain_information(k, k));
      variances[k] += information > 0 ? 1 / std::sqrt(information) : 0;
    }
  }
  working.evaluate(variances);
}

/// The variance that an estimate gains because its weights rest on estimated variances: Kackar and
/// Harville's term. Row k of `spread` is G_k times its weights on the random effects.
double variance_from_weights(const WorkingModel& working, const Matrix<double>& spread,
                             const Matrix<double>& errors) {
  // With one variance, raising it has already made the weights nearly fixed.
  if (spread.rows() == 1) {
    return 0;
  }
  const MatrixView<const double> ja =
      working.marginal().j_mixed().view().row_range(0, working.schur().size());
  Matrix<double> loads = times_transposed(spread, ja);
  std::vector<double> weighted(spread.cols());
  double sum = 0;
  for (Index k = 0; k < spread.rows(); ++k) {
    working.schur().solve_lower(loads.row(k));
    working.marginal().multiply_by_n(spread.row(k), weighted);
    for (Index l = 0; l <= k; ++l) {
      const double form = dot(weighted, spread.row(l)) - dot(loads.row(k), loads.row(l));
      sum += (l == k ? 1 : 2) * errors(k, l) * form;
    }
  }
  return sum;
}

}  // namespace

ContrastTest test_contrast(WorkingModel& working, const ModelStructure& model,
                           const Quadratic& quadratic, double observations,
                           std::span<const double> variances, const Matrix<double>& contrast) {
  working.load(model, quadratic, {.restricted = true, .observations = observations});
  working.evaluate(variances);
  working.maximize(1e-3);
  const std::optional<WhitenedContrast> fitted = whiten(working, contrast);
  raise_variances(working);
  const std::optional<WhitenedContrast> whitened = whiten(working, contrast);
  if (!fitted || !whitened) {
    return {};
  }
  const auto rows = static_cast<double>(contrast.rows());
  const WorkingModel::Derivatives& derivatives = working.differentiate();
  const Matrix<double> errors = variance_errors(derivatives);
  const double profiled = working.scale_df() > 0 ? 1 / working.scale_df() : 0;

  // The estimates' covariance after one scoring step, over what it is before.
  ContrastTest test;
  Matrix<double> ratios(contrast.rows(), contrast.rows(), 0);
  double ratio_variance = 2 * profiled * rows;
  double inflation = 1;
  Matrix<double> spread;
  std::vector<double> slopes(model.random.parameters);
  for (Index i = 0; i < ratios.rows(); ++i) {
    working.marginal().differentiate(whitened->weights[i], spread);
    for (Index j = 0; j < ratios.rows(); ++j) {
      for (Index k = 0; k < spread.rows(); ++k) {
        slopes[k] = dot(spread.row(k), whitened->weights[j]);
      }
      if (i == j) {
        test.random_share = dot(slopes, working.variances());
        add_scaled(slopes, -profiled, derivatives.traces);
      }
      ratios(i, j) = (i == j ? 1 : 0) + bilinear(slopes, errors, derivatives.gradient);
      ratio_variance += bilinear(slopes, errors, slopes);
    }
    inflation += variance_from_weights(working, spread, errors) / rows;
  }

  const double df = std::min(most_df, 2 * rows / ratio_variance);
  const double floor = least_variance_ratio(df) * fitted->mean_variance / whitened->mean_variance;
  const double statistic =
      inverse_form(ratios, whitened->estimates, floor) / (inflation * working.scale());
  if (!(df >= least_df) || !std::isfinite(statistic)) {
    return {};
  }
  test.denominator_df = df;
  test.log_p = stats::log_f_tail(statistic / rows, rows, df);
  test.variance = inflation * whitened->mean_variance * std::max(ratios(0, 0), floor);
  return test;
}

}  // namespace cellwarp::de
