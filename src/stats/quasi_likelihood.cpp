#include "stats/quasi_likelihood.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "stats/bisection.hpp"
#include "stats/count_models.hpp"
#include "stats/gamma_functions.hpp"
#include "stats/tails.hpp"

namespace cellwarp::stats {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();
/// Stands for infinitely many degrees of freedom.
constexpr double most_degrees = 1e5;

/// Local averages along a covariate, taken at evenly spaced anchors and interpolated between them.
class Trend {
 public:
  static constexpr Index anchors = 32;

  /// `places` is not empty.
  explicit Trend(std::vector<double> places) : places_(std::move(places)) {
    const auto [lowest, highest] = std::ranges::minmax(places_);
    first_ = lowest;
    spacing_ = std::max(highest - lowest, 1e-9) / (anchors - 1);
  }

  /// Tricube weights, which add up to 1, over the nearest share of the places. The share shrinks
  /// from all of 50 places to a quarter of many.
  std::vector<double> weights(Index anchor) const {
    const auto count = static_cast<double>(places_.size());
    const double share = std::min(1.0, 0.25 + 0.75 * std::sqrt(50 / count));
    std::vector<double> weights;
    for (const double place : places_) {
      weights.push_back(std::abs(place - first_ - spacing_ * static_cast<double>(anchor)));
    }
    std::vector<double> distances = weights;
    const auto farthest = distances.begin() + static_cast<Index>(share * (count - 1));
    std::ranges::nth_element(distances, farthest);
    const double reach = *farthest * 1.01 + 1e-9;
    for (double& weight : weights) {
      const double cube = weight * weight * weight / (reach * reach * reach);
      weight = cube < 1 ? (1 - cube) * (1 - cube) * (1 - cube) : 0;
    }
    const double sum = std::reduce(weights.begin(), weights.end());
    std::ranges::transform(weights, weights.begin(), [=](double weight) { return weight / sum; });
    return weights;
  }

  double interpolate(const std::vector<double>& at_anchors, double place) const {
    const double position = std::clamp((place - first_) / spacing_, 0.0, anchors - 1.0);
    const Index below = std::min(static_cast<Index>(position), anchors - 2);
    return std::lerp(at_anchors[below], at_anchors[below + 1],
                     position - static_cast<double>(below));
  }

 private:
  std::vector<double> places_;
  double first_;
  double spacing_;
};

/// The log of each row's sum, with two counts added for each sample.
std::vector<double> log_abundances(MatrixView<const float> counts) {
  std::vector<double> abundances;
  for (Index row = 0; row < counts.rows; ++row) {
    const std::span<const float> values = counts.row(row);
    abundances.push_back(std::log(std::reduce(values.begin(), values.end(), 2.0 * counts.cols)));
  }
  return abundances;
}

template <class T>
Matrix<T> every_nth_row(MatrixView<const T> matrix, Index step) {
  Matrix<T> rows(ceil_div(matrix.rows, step), matrix.cols);
  for (Index row = 0; row < rows.rows(); ++row) {
    std::ranges::copy(matrix.row(row * step), rows.row(row).begin());
  }
  return rows;
}

/// Maximises local averages of the rows' profile likelihoods, on a few thousand of the rows.
std::vector<double> trended_dispersions(const Context& context, MatrixView<const float> counts,
                                        MatrixView<const double> design,
                                        MatrixView<const double> log_offsets,
                                        std::span<const double> abundances) {
  constexpr Index enough_rows = 4000;
  const Index step = ceil_div(counts.rows, enough_rows);
  const Matrix<float> some_counts = every_nth_row(counts, step);
  const Matrix<double> some_offsets = every_nth_row(log_offsets, step);
  const Matrix<double> profiles =
      CountModels(context, some_counts, design, some_offsets).dispersion_profiles();

  const Trend trend(log_abundances(some_counts));
  std::vector<double> at_anchors;
  for (Index anchor = 0; anchor < Trend::anchors; ++anchor) {
    const std::vector<double> weights = trend.weights(anchor);
    std::vector<double> average(profiles.cols(), 0);
    for (Index row = 0; row < profiles.rows(); ++row) {
      for (Index point = 0; point < profiles.cols(); ++point) {
        average[point] += weights[row] * profiles(row, point);
      }
    }
    at_anchors.push_back(std::log(best_dispersion(average)));
  }
  std::vector<double> dispersions;
  for (const double abundance : abundances) {
    dispersions.push_back(std::exp(trend.interpolate(at_anchors, abundance)));
  }
  return dispersions;
}

/// The scaled inverse chi-square prior of the rows' variances.
struct VariancePrior {
  double degrees = 0;
  std::vector<double> scales;
};

/// By the moments of the log variances (Smyth 2004), with a mean that follows the abundance.
VariancePrior fit_variance_prior(std::span<const CountFit> fits,
                                 std::span<const double> abundances) {
  // A fit that is exact by chance would otherwise dominate the spread of the logarithms.
  constexpr double least_variance = 1e-3;
  std::vector<double> places;
  std::vector<double> logs;
  double sampling_variance = 0;
  for (std::size_t row = 0; row < fits.size(); ++row) {
    const double half = fits[row].residual_degrees / 2;
    if (half > 0) {
      const double variance = std::max(fits[row].deviance / (2 * half), least_variance);
      places.push_back(abundances[row]);
      logs.push_back(std::log(variance) - digamma(half) + std::log(half));
      sampling_variance += trigamma(half);
    }
  }
  VariancePrior prior = {0, std::vector<double>(fits.size(), 1)};
  if (logs.size() < 3) {
    return prior;
  }

  const Trend trend(places);
  std::vector<double> means;
  for (Index anchor = 0; anchor < Trend::anchors; ++anchor) {
    const std::vector<double> weights = trend.weights(anchor);
    means.push_back(std::inner_product(logs.begin(), logs.end(), weights.begin(), 0.0));
  }
  double squares = 0;
  for (std::size_t i = 0; i < logs.size(); ++i) {
    squares += std::pow(logs[i] - trend.interpolate(means, places[i]), 2);
  }
  const auto count = static_cast<double>(logs.size());
  const double excess = squares / (count - 1) - sampling_variance / count;
  const double half =
      bisect(1e-3, most_degrees / 2, [&](double x) { return trigamma(x) > excess; });
  prior.degrees = 2 * half;
  for (std::size_t row = 0; row < fits.size(); ++row) {
    prior.scales[row] = std::exp(trend.interpolate(means, abundances[row]) + digamma(half)) / half;
  }
  return prior;
}

/// The eighth of a count is shared out among the samples by their offsets.
std::vector<double> last_coefficients(const Context& context, MatrixView<const float> counts,
                                      MatrixView<const double> design,
                                      MatrixView<const double> log_offsets,
                                      std::span<const double> dispersions) {
  Matrix<float> raised(counts.rows, counts.cols);
  std::vector<double> sizes(counts.cols);
  double per_size = 0;
  for (Index row = 0; row < counts.rows; ++row) {
    if (row < log_offsets.rows) {
      std::ranges::transform(log_offsets.row(row), sizes.begin(),
                             [](double offset) { return std::exp(offset); });
      per_size = 0.125 * static_cast<double>(counts.cols) / std::reduce(sizes.begin(), sizes.end());
    }
    for (Index sample = 0; sample < counts.cols; ++sample) {
      raised(row, sample) = counts(row, sample) + static_cast<float>(per_size * sizes[sample]);
    }
  }
  CountModels models(context, raised, design, log_offsets);
  models.fit(dispersions);
  const Matrix<double> coefficients = models.coefficients();
  std::vector<double> last;
  for (Index row = 0; row < counts.rows; ++row) {
    last.push_back(coefficients(row, design.cols - 1));
  }
  return last;
}

}  // namespace

std::vector<QuasiTest> quasi_likelihood_tests(const Context& context,
                                              MatrixView<const float> counts,
                                              MatrixView<const double> design, Index tested,
                                              MatrixView<const double> log_offsets) {
  const std::vector<double> abundances = log_abundances(counts);
  const std::vector<double> dispersions =
      trended_dispersions(context, counts, design, log_offsets, abundances);
  const std::vector<double> poisson(counts.rows, 0);

  CountModels full(context, counts, design, log_offsets);
  CountModels reduced(context, counts, design.col_range(0, design.cols - tested), log_offsets);
  const std::vector<CountFit> fits = full.fit(dispersions);
  const std::vector<CountFit> null_fits = reduced.fit(dispersions);
  const std::vector<CountFit> poisson_fits = full.fit(poisson);
  const std::vector<CountFit> poisson_null_fits = reduced.fit(poisson);
  const std::vector<double> coefficients =
      last_coefficients(context, counts, design, log_offsets, dispersions);

  const VariancePrior prior = fit_variance_prior(fits, abundances);
  double all_degrees = 0;
  for (const CountFit& fit : fits) {
    all_degrees += std::max(fit.residual_degrees, 0.0);
  }
  const auto numerator = static_cast<double>(tested);
  std::vector<QuasiTest> tests(counts.rows, {nan, nan, nan});
  parallel_ranges(context, counts.rows, 1024, [&](Index begin, Index end, int /*worker*/) {
    for (Index row = begin; row < end; ++row) {
      const double own_degrees = std::max(fits[row].residual_degrees, 0.0);
      const double degrees = std::min(prior.degrees + own_degrees, all_degrees);
      if (degrees == 0 || std::ranges::max(counts.row(row)) == 0) {
        continue;
      }
      const double deviance = own_degrees > 0 ? fits[row].deviance : 0;
      const double variance =
          (prior.degrees * prior.scales[row] + deviance) / (prior.degrees + own_degrees);
      const double gain = std::max(null_fits[row].deviance - fits[row].deviance, 0.0);
      const double f = gain / numerator / std::max(variance, 1e-8);
      // Counts vary no less than Poisson's, whatever the estimate says.
      const double poisson_gain = poisson_null_fits[row].deviance - poisson_fits[row].deviance;
      const double log_p = std::max(log_f_tail(f, numerator, degrees),
                                    log_f_tail(poisson_gain / numerator, numerator, most_degrees));
      tests[row] = {coefficients[row], f, log_p};
    }
  });
  return tests;
}

}  // namespace cellwarp::stats
