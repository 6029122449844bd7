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
  reshape(reduced_, columns, columns + 1);
  for (Index column = 0; column < columns; ++column) {
    const auto eliminate = [&](Index other) {
      reduced_(column, other) = equations_.fixed(column, other) -
                                dot(equations_.mixed.row(column), marginal_.k_mixed().row(other));
    };
    for (Index other = 0; other <= column; ++other) {
      eliminate(other);
    }
    eliminate(columns);
  }
  // Gaussian data cover only the detected cells, among which a column may depend on the others.
  const double tolerance = criterion_.observations > 0 ? 1e-9 : 1e-13;
  schur_.factorize(reduced_.view().col_range(0, columns), tolerance);
}

void WorkingModel::solve() {
  const Index columns = model_->fixed.size();
  const Matrix<double>& k_mixed = marginal_.k_mixed();
  const Matrix<double>& j_mixed = marginal_.j_mixed();

  double peak = equations_.constant + dot(equations_.mixed.row(columns), k_mixed.row(columns)) / 2;
  for (Index column = 0; column < columns; ++column) {
    coefficients_[column] = reduced_(column, columns);
  }
  schur_.solve(coefficients_);
  for (Index column = 0; column < columns; ++column) {
    peak += reduced_(column, columns) * coefficients_[column] / 2;
  }
  if (is_tilted_) {
    tilt_gradient_ = fixed_tilt_;
    for (Index column = 0; column < columns; ++column) {
      tilt_gradient_[column] -= dot(random_tilt_, k_mixed.row(column));
    }
    tilt_step_ = tilt_gradient_;
    schur_.solve(tilt_step_);
    if (criterion_.tilts_coefficients) {
      add_scaled(coefficients_, 1, tilt_step_);
      peak -= dot(tilt_gradient_, tilt_step_) / 2;
    }
  }
  std::ranges::copy(k_mixed.row(columns), effects_.begin());
  add_rows(effects_, -1, coefficients_, k_mixed);
  std::ranges::copy(j_mixed.row(columns), residuals_.begin());
  add_rows(residuals_, -1, coefficients_, j_mixed);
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
  is_tilted_ = true;
  tilt_constant_ = dot(tilt, point);
  fixed_tilt_.resize(coefficients_.size());
  for (Index column = 0; column < model_->fixed.size(); ++column) {
    fixed_tilt_[column] = dot(model_->fixed.columns[column], tilt);
  }
  random_tilt_.assign(effects_.size(), 0);
  model_->random.collect(tilt, random_tilt_);
  solve();
}

std::vector<double> WorkingModel::to_effects(std::span<const double> weights) const {
  std::vector<double> result(model_->random.size());
  add_rows(result, 1, weights, marginal_.j_mixed());
  return result;
}

const WorkingModel::Projection& WorkingModel::project(std::span<const double> x,
                                                      const Matrix<double>& basis) {
  const Index parameters = model_->random.parameters;
  Projection& p = projection_;
  marginal_.differentiate(x, p.spread);
  reshape(p.loads, parameters, model_->fixed.size());
  reshape(p.marginal, parameters, parameters);
  for (Index k = 0; k < parameters; ++k) {
    for (Index column = 0; column < p.loads.cols(); ++column) {
      p.loads(k, column) = dot(p.spread.row(k), basis.row(column));
    }
    marginal_.multiply_by_n(p.spread.row(k), scratch_);
    for (Index l = 0; l <= k; ++l) {
      p.marginal(k, l) = p.marginal(l, k) = dot(scratch_, p.spread.row(l));
    }
  }
  return p;
}

/// Turns the traces of N into those of P = N - FF', one column of F at a time.
void WorkingModel::restrict_derivatives() {
  const Index columns = model_->fixed.size();
  reset(whitened_, columns, model_->random.size());
  std::vector<double> weights(columns);
  for (Index source = 0; source < columns; ++source) {
    std::ranges::fill(weights, 0.0);
    weights[source] = 1;
    schur_.solve_lower(weights);
    for (Index column = source; column < columns; ++column) {
      add_scaled(whitened_.row(column), weights[column], marginal_.j_mixed().row(source));
    }
  }
  for (Index column = 0; column < columns; ++column) {
    const Projection& p = project(whitened_.row(column), whitened_);
    for (Index k = 0; k < p.loads.rows(); ++k) {
      derivatives_.traces[k] -= p.loads(k, column);
      for (Index l = 0; l < p.loads.rows(); ++l) {
        derivatives_.information(k, l) +=
            dot(p.loads.row(k), p.loads.row(l)) / 2 - p.marginal(k, l);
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

  const Projection& p = project(residuals_, marginal_.j_mixed());
  d.shifts = p.loads;
  d.gradient.resize(parameters);
  for (Index k = 0; k < parameters; ++k) {
    schur_.solve(d.shifts.row(k));
    d.gradient[k] = dot(residuals_, p.spread.row(k)) / (2 * scale_);
  }
  const double profiled = scale_df_ > 0 ? 1 / scale_df_ : 0;
  reshape(d.observed_information, parameters, parameters);
  for (Index k = 0; k < parameters; ++k) {
    for (Index l = 0; l < parameters; ++l) {
      const double explained = dot(d.shifts.row(k), p.loads.row(l));
      d.observed_information(k, l) = (p.marginal(k, l) - explained) / scale_ - d.information(k, l) -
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

double WorkingModel::propose_newton_step() {
  const Derivatives& d = derivatives_;
  // The data may say nothing about a variance, which should then stay where it is.
  for (Index k = 0; k < hessian_.rows(); ++k) {
    hessian_(k, k) += 1e-7 * d.plain_information(k, k);
  }
  step_ =
      constrained_newton(model_->random.blocks, variances_, d.gradient, hessian_, d.plain_traces);
  add_scaled(step_, -1, variances_);
  return dot(d.gradient, step_) - bilinear(step_, hessian_, step_) / 2;
}

/// Fisher scoring is safe far from the maximum, and Newton's method is quick near it.
double WorkingModel::propose_step() {
  const Derivatives& d = differentiate();
  hessian_ = d.information;
  const double gain = propose_newton_step();
  if (gain > 0.3) {
    return gain;
  }
  // Where the observed information is not safely positive, it is moved towards the expected one.
  for (const double share : {1.0, 0.75, 0.5}) {
    hessian_ = d.observed_information;
    de::scale(hessian_.values(), share);
    add_scaled(hessian_.values(), 1 - share - 0.1, d.information.values());
    hessian_factor_.factorize(hessian_);
    if (hessian_factor_.rank() == hessian_.rows()) {
      add_scaled(hessian_.values(), 0.1, d.information.values());
      return propose_newton_step();
    }
  }
  return gain;
}

bool WorkingModel::maximize(double tolerance) {
  constexpr int max_steps = 100;
  constexpr int max_halvings = 20;
  // Far beyond real data, and small enough to keep I + CG well conditioned.
  constexpr double largest_variance = 1e4;
  for (int iteration = 0; iteration < max_steps && !variances_.empty(); ++iteration) {
    const double gain = propose_step();
    const std::vector<double>& step = step_;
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
