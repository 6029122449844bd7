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
  precisions_.resize(model.random.size());
  std::vector<double> skews(model.random.size());
  for (Index unit = 0; unit < model.layout.units(); ++unit) {
    skews[model.random.of_unit(unit)[0]] += expansion.skews(unit, 0);
  }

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
  reduced_ = equations_.fixed;
  for (Index column = 0; column < columns; ++column) {
    reduced_(column, columns) -= dot(coefficients_, equations_.fixed.row(column));
  }
  std::vector<double> steps(effects_.size());
  for (Index i = 0; i < std::ssize(effects_); ++i) {
    const std::span<const double> row = equations_.panel.row(i);
    const std::span<const double> a = row.subspan(1, columns);
    const double prior_precision = shape_ * std::exp(effects_[i]);
    precisions_[i] = row[0] + prior_precision;
    const double gradient =
        row.back() - row[0] * effects_[i] - dot(a, coefficients_) + shape_ - prior_precision;
    steps[i] = gradient / precisions_[i];
    for (Index column = 0; column < columns; ++column) {
      add_scaled(reduced_.row(column).first(columns), -a[column] / precisions_[i], a);
      reduced_(column, columns) -= a[column] * (effects_[i] + steps[i]);
    }
  }

  schur_.factorize(reduced_.view().col_range(0, columns), 1e-13);
  std::vector<double> change(columns);
  for (Index column = 0; column < columns; ++column) {
    change[column] = reduced_(column, columns);
  }
  schur_.solve(change);
  add_scaled(coefficients_, 1, change);
  double longest = 0;
  for (Index i = 0; i < std::ssize(effects_); ++i) {
    const double step = steps[i] - dot(change, equations_.panel.row(i).subspan(1)) / precisions_[i];
    effects_[i] += std::clamp(step, -2.0, 1.0);
    longest = std::max(longest, std::abs(step));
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
    const double weight = equations_.panel(i, 0);
    const double factor = std::exp(effects_[i]);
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
  for (Index i = 0; i < std::ssize(effects_); ++i) {
    const std::span<const double> row = equations_.panel.row(i);
    const double effect = effects_[i];
    const double precision = row[0] + shape_ * std::exp(effect);
    value += effect * (row.back() - row[0] * effect / 2 - dot(coefficients_, row.subspan(1)));
    value += shape_ * (effect - std::exp(effect)) + prior_constant;
    value += stats::log_gamma(precision) + precision * (1 - std::log(precision));
  }
  return {.log_likelihood = value,
          .coefficients = coefficients_,
          .covariance = schur_.inverse(),
          .rank = schur_.rank(),
          .variances = {std::log1p(1 / shape_)}};
}

}  // namespace cellwarp::de
