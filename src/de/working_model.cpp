#include "de/working_model.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "de/covariances.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {

void WorkingModel::load(const ModelStructure& model, const Quadratic& quadratic,
                        const Criterion& criterion) {
  model_ = &model;
  criterion_ = criterion;
  equations_.assemble(model, quadratic);
  is_tilted_ = false;
  coefficients_.resize(model.fixed.size());
  effects_.resize(model.random.size());
  residuals_.resize(model.random.size());
  scratch_.resize(model.random.size());
}

void WorkingModel::evaluate(std::span<const double> variances) {
  variances_.assign(variances.begin(), variances.end());
  marginal_.compute(model_->random, equations_, variances_);
  eliminate_effects();
  solve();
}

void WorkingModel::eliminate_effects() {
  const Index columns = model_->fixed.size();
  reduced_ = equations_.fixed;
  for (Index i = 0; i < model_->random.size(); ++i) {
    const std::span<const double> a = fixed_part(equations_.panel, i);
    const std::span<const double> k_row =
        marginal_.k_panel().row(i).subspan(equations_.fixed_start);
    for (Index column = 0; column < columns; ++column) {
      add_scaled(reduced_.row(column), -a[column], k_row);
    }
  }
  // Gaussian data cover only the detected cells, among which a column may depend on the others.
  const double tolerance = criterion_.observations > 0 ? 1e-9 : 1e-13;
  schur_.factorize(reduced_.view().col_range(0, columns), tolerance);
}

void WorkingModel::solve() {
  const Index columns = model_->fixed.size();
  const Index last = equations_.gradient_column;
  const Matrix<double>& k_panel = marginal_.k_panel();
  const Matrix<double>& j_panel = marginal_.j_panel();

  double peak = equations_.constant;
  for (Index column = 0; column < columns; ++column) {
    coefficients_[column] = reduced_(column, columns);
  }
  schur_.solve(coefficients_);
  for (Index column = 0; column < columns; ++column) {
    peak += reduced_(column, columns) * coefficients_[column] / 2;
  }
  if (is_tilted_) {
    tilt_gradient_ = fixed_tilt_;
    for (Index i = 0; i < model_->random.size(); ++i) {
      add_scaled(tilt_gradient_, -random_tilt_[i], fixed_part(k_panel, i));
    }
    tilt_step_ = tilt_gradient_;
    schur_.solve(tilt_step_);
    if (criterion_.tilts_coefficients) {
      add_scaled(coefficients_, 1, tilt_step_);
      peak -= dot(tilt_gradient_, tilt_step_) / 2;
    }
  }
  for (Index i = 0; i < model_->random.size(); ++i) {
    peak += equations_.panel(i, last) * k_panel(i, last) / 2;
    effects_[i] = k_panel(i, last) - dot(fixed_part(k_panel, i), coefficients_);
    residuals_[i] = j_panel(i, last) - dot(fixed_part(j_panel, i), coefficients_);
  }
  if (is_tilted_) {
    peak += dot(fixed_tilt_, coefficients_) + dot(random_tilt_, effects_) - tilt_constant_;
  }

  scale_ = 1;
  scale_df_ = 0;
  if (criterion_.observations > 0) {
    const auto estimated = static_cast<double>(criterion_.restricted ? schur_.rank() : 0);
    scale_df_ = criterion_.observations - estimated;
    scale_ = -2 * peak / scale_df_;
    peak = -scale_df_ / 2 * (1 + std::log(2 * std::numbers::pi * scale_));
  }
  const double restriction = criterion_.restricted ? schur_.log_determinant() : 0;
  value_ = peak - (marginal_.log_determinant() + restriction) / 2;
}

void WorkingModel::anchor(const Matrix<double>& stiffness, std::span<const double> centre) {
  for (Index column = 0; column < stiffness.rows(); ++column) {
    const std::span<double> row = equations_.fixed.row(column);
    add_scaled(row.first(stiffness.cols()), 1, stiffness.row(column));
    row.back() += dot(stiffness.row(column), centre);
  }
  equations_.constant -= bilinear(centre, stiffness, centre) / 2;
  eliminate_effects();
}

void WorkingModel::tilt(std::span<const double> tilt, std::span<const double> point) {
  const RandomEffects& random = model_->random;
  is_tilted_ = true;
  tilt_constant_ = dot(tilt, point);
  fixed_tilt_.assign(coefficients_.size(), 0);
  for (Index row = 0; row < std::ssize(tilt); ++row) {
    add_scaled(fixed_tilt_, tilt[row], model_->fixed.map.row(row));
  }
  random_tilt_.assign(random.size(), 0);
  for (Index unit = 0; unit < model_->layout.units(); ++unit) {
    for (Index column = 0; column < random.unit_effects.cols(); ++column) {
      random_tilt_[random.of_unit(unit)[column]] +=
          dot(random.loading(unit, column), tilt.subspan(unit * model_->layout.dimensions));
    }
  }
  solve();
}

std::vector<double> WorkingModel::to_effects(std::span<const double> weights) const {
  std::vector<double> result(model_->random.size());
  for (Index i = 0; i < std::ssize(result); ++i) {
    result[i] = dot(fixed_part(marginal_.j_panel(), i), weights);
  }
  return result;
}

const WorkingModel::Projection& WorkingModel::project(std::span<const double> x) {
  const Index parameters = model_->random.parameters;
  Projection& p = projection_;
  marginal_.differentiate(x, p.spread);
  reset(p.loads, parameters, model_->fixed.size());
  for (Index k = 0; k < parameters; ++k) {
    for (Index i = 0; i < model_->random.size(); ++i) {
      if (p.spread(k, i) != 0) {
        add_scaled(p.loads.row(k), p.spread(k, i), fixed_part(marginal_.j_panel(), i));
      }
    }
  }
  p.shifts = p.loads;
  reset(p.marginal, parameters, parameters);
  reset(p.explained, parameters, parameters);
  for (Index k = 0; k < parameters; ++k) {
    schur_.solve(p.shifts.row(k));
    marginal_.multiply_by_n(p.spread.row(k), scratch_);
    for (Index l = 0; l < parameters; ++l) {
      p.marginal(k, l) = dot(scratch_, p.spread.row(l));
      p.explained(k, l) = dot(p.shifts.row(k), p.loads.row(l));
    }
  }
  return p;
}

/// Turns the traces of N into those of P = N - FF', one column of F at a time.
void WorkingModel::restrict_derivatives() {
  const Index parameters = model_->random.parameters;
  Matrix<double> whitened(model_->random.size(), model_->fixed.size());
  for (Index i = 0; i < whitened.rows(); ++i) {
    std::ranges::copy(fixed_part(marginal_.j_panel(), i), whitened.row(i).begin());
    schur_.solve_lower(whitened.row(i));
  }
  std::vector<double> f(whitened.rows());
  for (Index column = 0; column < whitened.cols(); ++column) {
    for (Index i = 0; i < whitened.rows(); ++i) {
      f[i] = whitened(i, column);
    }
    const Projection& p = project(f);
    for (Index k = 0; k < parameters; ++k) {
      derivatives_.traces[k] -= dot(f, p.spread.row(k));
      for (Index l = 0; l < parameters; ++l) {
        derivatives_.information(k, l) += p.explained(k, l) / 2 - p.marginal(k, l);
      }
    }
  }
}

const WorkingModel::Derivatives& WorkingModel::differentiate() {
  const Index parameters = model_->random.parameters;
  Derivatives& d = derivatives_;
  marginal_.traces(d.plain_traces, d.plain_information);
  de::scale(d.plain_information.values(), 0.5);
  d.traces = d.plain_traces;
  d.information = d.plain_information;
  if (criterion_.restricted) {
    restrict_derivatives();
  }

  const Projection& p = project(residuals_);
  d.shifts = p.shifts;
  d.gradient.resize(parameters);
  for (Index k = 0; k < parameters; ++k) {
    d.gradient[k] = dot(residuals_, p.spread.row(k)) / (2 * scale_);
  }
  const double profiled = scale_df_ > 0 ? 1 / scale_df_ : 0;
  reset(d.observed_information, parameters, parameters);
  for (Index k = 0; k < parameters; ++k) {
    for (Index l = 0; l < parameters; ++l) {
      d.observed_information(k, l) = (p.marginal(k, l) - p.explained(k, l)) / scale_ -
                                     d.information(k, l) -
                                     2 * profiled * d.gradient[k] * d.gradient[l];
      d.information(k, l) -= profiled * d.traces[k] * d.traces[l] / 2;
    }
  }

  add_scaled(d.gradient, -0.5, d.traces);
  if (is_tilted_) {
    marginal_.multiply_by_j(random_tilt_, scratch_);
    for (Index k = 0; k < parameters; ++k) {
      d.gradient[k] += dot(scratch_, p.spread.row(k));
      d.gradient[k] -= criterion_.tilts_coefficients ? 0 : dot(tilt_step_, p.loads.row(k));
    }
  }
  return d;
}

Matrix<double> WorkingModel::covariance(bool joint) {
  Matrix<double> covariance = schur_.inverse();
  de::scale(covariance.values(), scale_);
  if (!joint || variances_.empty()) {
    return covariance;
  }
  // A variance on its boundary stays there, so only the others add to the error.
  Matrix<double> hessian = differentiate().observed_information;
  std::vector<double> roots;
  factorize_blocks(model_->random.blocks, variances_, roots);
  for (const CovarianceBlock& block : model_->random.blocks) {
    for (Index k = 0; is_singular(block, roots) && k < block.parameters(); ++k) {
      hessian(block.first_parameter + k, block.first_parameter + k) = 0;
    }
  }
  const Matrix<double> errors = stats::Cholesky(hessian).inverse();
  const Matrix<double>& shifts = derivatives_.shifts;
  for (Index k = 0; k < errors.rows(); ++k) {
    for (Index l = 0; l < errors.cols(); ++l) {
      for (Index column = 0; column < covariance.rows(); ++column) {
        add_scaled(covariance.row(column), errors(k, l) * shifts(k, column), shifts.row(l));
      }
    }
  }
  return covariance;
}

/// Fisher scoring is safe far from the maximum, and Newton's method is quick near it.
std::vector<double> WorkingModel::propose_step(double& gain) {
  const Derivatives& d = differentiate();
  const auto step_under = [&](Matrix<double> hessian) {
    // The data may say nothing about a variance, which should then stay where it is.
    for (Index k = 0; k < hessian.rows(); ++k) {
      hessian(k, k) += 1e-7 * d.plain_information(k, k);
    }
    std::vector<double> step =
        constrained_newton(model_->random.blocks, variances_, d.gradient, hessian, d.plain_traces);
    add_scaled(step, -1, variances_);
    gain = dot(d.gradient, step) - bilinear(step, hessian, step) / 2;
    return step;
  };
  std::vector<double> step = step_under(d.information);
  if (gain > 0.3) {
    return step;
  }
  // Where the observed information is not safely positive, it is moved towards the expected one.
  for (const double share : {1.0, 0.75, 0.5}) {
    Matrix<double> hessian = d.observed_information;
    de::scale(hessian.values(), share);
    add_scaled(hessian.values(), 1 - share - 0.1, d.information.values());
    if (stats::Cholesky(hessian).rank() == hessian.rows()) {
      add_scaled(hessian.values(), 0.1, d.information.values());
      return step_under(std::move(hessian));
    }
  }
  return step;
}

bool WorkingModel::maximize(double tolerance) {
  constexpr int max_steps = 100;
  constexpr int max_halvings = 20;
  // Far beyond real data, and small enough to keep I + CG well conditioned.
  constexpr double largest_variance = 1e4;
  for (int iteration = 0; iteration < max_steps && !variances_.empty(); ++iteration) {
    double gain = 0;
    std::vector<double> step = propose_step(gain);
    double length = 1;
    for (std::size_t k = 0; k < step.size(); ++k) {
      if (variances_[k] + step[k] > largest_variance) {
        length = std::min(length, (largest_variance - variances_[k]) / step[k]);
      }
    }
    if (!(gain * length > tolerance)) {
      return std::isfinite(value_);
    }

    const std::vector<double> start = variances_;
    const double start_value = value_;
    std::vector<double> trial;
    for (int halving = 0; !(value_ > start_value); ++halving, length /= 2) {
      if (halving == max_halvings || gain * length < tolerance / 4) {
        // The rest of the gain is below the rounding of the objective.
        evaluate(start);
        return gain < 1e-3;
      }
      trial = start;
      add_scaled(trial, length, step);
      evaluate(trial);
    }
  }
  return variances_.empty();
}

std::optional<std::vector<double>> WorkingModel::find_other_maximum(double tolerance,
                                                                    double margin) {
  const Blocks blocks = model_->random.blocks;
  if (blocks.size() < 2) {
    return std::nullopt;
  }
  const std::vector<double> found = variances_;
  const Matrix<double> information = differentiate().information;
  const double found_value = value_;
  double best_value = found_value - margin;
  std::optional<std::vector<double>> best;
  for (Index block = 0; block < std::ssize(blocks); ++block) {
    evaluate(corner_variances(blocks, block));
    maximize(tolerance);
    std::vector<double> distance = variances_;
    add_scaled(distance, -1, found);
    const bool is_other =
        bilinear(distance, information, distance) > 0.1 || value_ > found_value + 1e-3;
    if (is_other && value_ > best_value) {
      best_value = value_;
      best = variances_;
    }
  }
  evaluate(best.value_or(found));
  return best;
}

}  // namespace cellwarp::de
