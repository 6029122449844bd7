#include "de/gamma_effects.hpp"

#include <algorithm>
#include <cmath>

#include "de/small_algebra.hpp"
#include "stats/gamma_functions.hpp"

namespace cellwarp::de {

double GammaEffects::solve(const ModelStructure& model, const Expansion& expansion,
                           bool holds_variance) {
  constexpr int max_steps = 30;
  equations_.assemble(model, expansion.quadratic);
  coefficients_.resize(model.fixed.size());
  effects_.resize(model.random.size());
  factors_.resize(model.random.size(), 1);
  variances_.resize(model.random.size());
  std::vector<double> skews(model.random.size());
  model.random.collect(expansion.skews.row(0), skews);

  damping_ = 1;
  last_step_ = 0;
  double gain = 0;
  for (int step = 0; step < max_steps; ++step) {
    const double longest = step_mode();
    if (longest > 0.1) {
      continue;
    }
    gain = holds_variance ? 0 : step_variance(skews);
    if (gain < 1e-6 && longest < 1e-3) {
      break;
    }
  }
  return gain;
}

/// One Newton step on the arrow-shaped Hessian. Returns the longest step of an effect.
double GammaEffects::step_mode() {
  const Index columns = std::ssize(coefficients_);
  const Matrix<double>& mixed = equations_.mixed;
  // The step of each effect if the coefficients stayed, and where that would leave it.
  std::vector<double> steps(mixed.row(columns).begin(), mixed.row(columns).end());
  add_rows(steps, -1, coefficients_, mixed);
  std::vector<double> moved(steps.size());
  for (Index i = 0; i < std::ssize(steps); ++i) {
    const double weight = equations_.random(i, 0);
    variances_[i] = 1 / (weight + shape_ * factors_[i]);
    steps[i] = (steps[i] - weight * effects_[i] + shape_ * (1 - factors_[i])) * variances_[i];
    moved[i] = effects_[i] + steps[i];
  }

  reshape(reduced_, columns, columns);
  reshape(loads_, columns, mixed.cols());
  std::vector<double> change(columns);
  for (Index column = 0; column < columns; ++column) {
    const std::span<const double> row = equations_.fixed.row(column);
    set_products(loads_.row(column), variances_, mixed.row(column));
    for (Index other = 0; other <= column; ++other) {
      reduced_(column, other) = row[other] - dot(loads_.row(column), mixed.row(other));
    }
    change[column] = row.back() - dot(coefficients_, row) - dot(moved, mixed.row(column));
  }
  schur_.factorize(reduced_, 1e-13);
  schur_.solve(change);
  add_scaled(coefficients_, 1, change);
  add_rows(steps, -1, change, loads_);

  double longest = 0;
  for (Index i = 0; i < std::ssize(steps); ++i) {
    effects_[i] += std::clamp(steps[i], -2.0, 1.0);
    factors_[i] = std::exp(effects_[i]);
    longest = std::max(longest, std::abs(steps[i]));
  }
  return longest;
}

/// One scoring step in the variance, 1 / shape, within NEBULA's bounds. Returns its gain.
double GammaEffects::step_variance(const std::vector<double>& skews) {
  const double least_variance = std::expm1(1e-4);
  const double most_variance = std::expm1(10.0);
  const double prior_slope = std::log(shape_) + 1 - stats::digamma(shape_);
  double slope = 0;
  double reliability = 0;
  for (Index i = 0; i < std::ssize(effects_); ++i) {
    const double weight = equations_.random(i, 0);
    const double factor = factors_[i];
    const double precision = weight + shape_ * factor;
    const double precision_slope = factor + (skews[i] + shape_ * factor) * (1 - factor) / precision;
    slope += effects_[i] - factor + prior_slope +
             (stats::digamma(precision) - std::log(precision)) * precision_slope;
    const double expected_weight = weight / factor;
    reliability += std::pow(expected_weight / (expected_weight + shape_), 2);
  }
  const double gradient = -shape_ * shape_ * slope;
  const double information =
      reliability * std::pow(shape_, 4) * (stats::trigamma(shape_) - 1 / shape_);
  const double variance = 1 / shape_;
  damping_ /= gradient * last_step_ < 0 ? 2 : 1;
  const double step = last_step_ =
      std::clamp(variance + damping_ * gradient / information,
                 std::max(least_variance, variance / 10), std::min(most_variance, variance * 10)) -
      variance;
  shape_ = 1 / (variance + step);
  return gradient * step / 2;
}

Estimates GammaEffects::estimates() const {
  const Index columns = std::ssize(coefficients_);
  double value = equations_.constant;
  for (Index column = 0; column < columns; ++column) {
    const std::span<const double> row = equations_.fixed.row(column);
    value += coefficients_[column] * (row.back() - dot(coefficients_, row) / 2);
  }
  const double prior_constant = shape_ * std::log(shape_) - stats::log_gamma(shape_);
  std::vector<double> pulls(equations_.mixed.row(columns).begin(),
                            equations_.mixed.row(columns).end());
  add_rows(pulls, -1, coefficients_, equations_.mixed);
  for (Index i = 0; i < std::ssize(effects_); ++i) {
    const double weight = equations_.random(i, 0);
    const double precision = weight + shape_ * factors_[i];
    value += effects_[i] * (pulls[i] - weight * effects_[i] / 2);
    value += shape_ * (effects_[i] - factors_[i]) + prior_constant;
    value += stats::log_gamma(precision) + precision * (1 - std::log(precision));
  }
  return {.log_likelihood = value,
          .coefficients = coefficients_,
          .covariance = schur_.inverse(),
          .rank = schur_.rank(),
          .variances = {std::log1p(1 / shape_)}};
}

}  // namespace cellwarp::de
