#include "de/laplace_fit.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "de/covariances.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {
namespace {

constexpr int max_steps = 200;
/// Most fits are done by then. The others go on with more care.
constexpr int bold_steps = 8;
/// A fit ends when a step would gain less log-likelihood than this.
constexpr double tolerance = 2e-5;
/// Without random effects the steps are Newton's, so one more costs little.
constexpr double newton_tolerance = 1e-8;
constexpr double variance_tolerance = 2e-6;
/// In the root mean square of a unit's linear predictor. Longer steps can diverge.
constexpr double longest_move = 2;

void find_unit_covariances(const WorkingModel& working, Matrix<double>& covariances) {
  const auto& [layout, random, fixed] = working.model();
  const Index units = layout.units();
  const Index width = layout.random_dimensions;
  reset(covariances, width * width, units);
  for (Index a = 0; a < random.columns.size(); ++a) {
    for (Index b = 0; b < random.columns.size(); ++b) {
      const std::span<const double> left = random.columns[a];
      const std::span<const double> right = random.columns[b];
      for (Index unit = 0; unit < units; ++unit) {
        const double covariance = working.marginal().conditional_covariance(
            random.unit_effects(a, unit), random.unit_effects(b, unit));
        for (Index j = 0; j * units < std::ssize(left); ++j) {
          for (Index k = 0; k * units < std::ssize(right); ++k) {
            covariances(j * width + k, unit) +=
                covariance * left[j * units + unit] * right[k * units + unit];
          }
        }
      }
    }
  }
}

/// The iteration stops once the weights of a separated group are near the tolerance, which leaves
/// its predictor with a standard error above 100.
bool is_separated(const ModelStructure& model, const Matrix<double>& covariance) {
  constexpr double largest_variance = 50 * 50;
  std::vector<double> variances(model.layout.local_size());
  std::vector<double> combined(variances.size());
  const LocalColumns& x = model.fixed.columns;
  for (Index column = 0; column < x.size(); ++column) {
    const std::size_t length = x[column].size();
    std::fill_n(combined.begin(), length, 0.0);
    for (Index other = 0; other < x.size(); ++other) {
      add_scaled(std::span(combined).first(std::min(length, x[other].size())),
                 covariance(column, other), x[other]);
    }
    add_products(std::span(variances).first(length), x[column], combined);
  }
  return std::ranges::max(variances) > largest_variance;
}

}  // namespace

LaplaceFit::LaplaceFit(const ModelStructure& model, Response response,
                       std::span<const double> intercepts, const LaplaceOptions& options)
    : model_(&model),
      response_(std::move(response)),
      tilts_coefficients_(options.tilts_coefficients),
      variances_(starting_variances(model.random.blocks)),
      log_size_(response_.histogram ? 1 : 0) {
  if (options.gamma_effects) {
    gamma_.emplace();
  }
  expansion_.point.resize(model.layout.local_size());
  std::ranges::copy(intercepts, expansion_.point.begin());
}

float LaplaceFit::request(std::span<float> coefficients) {
  const auto size = static_cast<float>(std::exp(log_size_));
  log_size_ = std::log(static_cast<double>(size));
  expansion_.request(model_->layout, response_.histogram ? std::optional(log_size_) : std::nullopt,
                     coefficients);
  return size;
}

void LaplaceFit::advance(std::span<const double> sums, WorkingModel& working) {
  expansion_.read(model_->layout, sums, response_.detected);
  step(sums, working);
}

void LaplaceFit::restart(const ModelStructure& model, WorkingModel& working) {
  model_ = &model;
  gamma_.reset();
  variances_ = estimates_.variances;
  estimates_ = {};
  coefficients_.clear();
  steps_ = 0;
  last_move_.clear();
  last_variance_step_.clear();
  relaxation_ = 1;
  is_far_ = has_looked_elsewhere_ = is_done_ = false;
  step({}, working);
}

bool LaplaceFit::holds_variances() const {
  // The working model speaks for the variances only near the mode.
  return !variances_.empty() &&
         (steps_ < bold_steps ? is_far_ : last_gain_ > 1e-3 && steps_ % 3 != 0);
}

double LaplaceFit::solve_with_normal_effects(WorkingModel& working, bool holds_variances) {
  working.load(*model_, expansion_.quadratic, {.tilts_coefficients = tilts_coefficients_});
  working.evaluate(variances_);
  find_unit_covariances(working, unit_covariances_);
  expansion_.find_tilt(model_->layout, unit_covariances_, tilt_);
  // Where a sample's effect is this uncertain, the tilt changes too fast to be taken as fixed.
  const bool is_stiff =
      std::ranges::any_of(unit_covariances_.values(), [](double x) { return x > 1; });
  if (is_stiff && tilts_coefficients_ && !coefficients_.empty()) {
    working.anchor(expansion_.find_stiffness(*model_, unit_covariances_), coefficients_);
  }
  working.tilt(tilt_, expansion_.point);
  double gain = 0;
  if (!holds_variances && (is_stiff || steps_ > bold_steps)) {
    gain = step_variances_with_care(working);
  } else if (!holds_variances) {
    working.maximize(variance_tolerance);
  }
  variances_ = working.variances();
  coefficients_ = working.coefficients();
  model_->predict(working.coefficients(), working.effects(), move_);
  return gain;
}

/// Where many samples have no counts, the working model is right about the gradient in the
/// variances but not about their maximum. So each change of direction halves the step.
double LaplaceFit::step_variances_with_care(WorkingModel& working) {
  Matrix<double> information = working.differentiate().plain_information;
  scale(information.values(), 2 / static_cast<double>(model_->random.size()));
  const double start_value = working.value();
  working.maximize(variance_tolerance);
  std::vector<double> step = working.variances();
  add_scaled(step, -1, variances_);

  if (last_variance_step_.empty()) {
    radius_ = 0.5;
  } else if (bilinear(step, information, last_variance_step_) < 0) {
    radius_ = std::sqrt(bilinear(last_variance_step_, information, last_variance_step_)) / 2;
  } else {
    radius_ = std::min(2.0, 1.5 * radius_);
  }
  const double length = std::sqrt(bilinear(step, information, step));
  if (length > radius_) {
    scale(step, radius_ / length);
    add_scaled(variances_, 1, step);
    working.evaluate(variances_);
  }
  last_variance_step_ = std::move(step);
  return std::abs(working.value() - start_value);
}

double LaplaceFit::solve_with_gamma_effects(bool holds_variance) {
  const double gain = gamma_->solve(*model_, expansion_, holds_variance);
  reshape(unit_covariances_, 1, model_->layout.units());
  for (Index unit = 0; unit < model_->layout.units(); ++unit) {
    unit_covariances_(0, unit) = gamma_->conditional_variance(model_->random.unit_effects(0, unit));
  }
  model_->predict(gamma_->coefficients(), gamma_->effects(), move_);
  return gain;
}

void LaplaceFit::step(std::span<const double> sums, WorkingModel& working) {
  const bool holds = holds_variances();
  ++steps_;
  double gain =
      gamma_ ? solve_with_gamma_effects(holds) : solve_with_normal_effects(working, holds);
  add_scaled(move_, -1, expansion_.point);
  gain += expansion_.weighted_product(move_, move_) / 2;

  const bool steps_size = response_.histogram && !sums.empty();
  const SizeStep size_step = steps_size
                                 ? step_log_size(model_->layout, sums, *response_.histogram,
                                                 std::exp(log_size_), move_, unit_covariances_)
                                 : SizeStep{};
  gain += size_step.gain;

  const bool converged = gain < (variances_.empty() ? newton_tolerance : tolerance) && !holds;
  last_gain_ = gain;
  if (converged || steps_ == max_steps || !std::isfinite(gain)) {
    // After that many steps, a gain this small changes no test.
    record(working, gain < 100 * tolerance, size_step.gain);
    is_done_ = !(converged && leaves_for_other_maximum(working));
    return;
  }

  const double relaxation = find_relaxation();
  move_point(relaxation);
  log_size_ += (steps_ > bold_steps ? relaxation : 1) * size_step.step;
}

/// Aitken's rule. The working model leaves out how the tilt changes, so with few counts in each
/// sample the plain iteration can swing from side to side.
double LaplaceFit::find_relaxation() {
  constexpr int undamped_steps = 3;
  if (steps_ > undamped_steps && !last_move_.empty()) {
    std::vector<double> change = move_;
    add_scaled(change, -1, last_move_);
    const double overshoot = -expansion_.weighted_product(last_move_, change) /
                             expansion_.weighted_product(change, change);
    relaxation_ = overshoot > 0 ? std::clamp(relaxation_ * overshoot, 0.2, 1.0) : 1;
  }
  last_move_ = move_;
  return relaxation_;
}

void LaplaceFit::move_point(double relaxation) {
  const Index units = model_->layout.units();
  // First each unit's squared length, then the share of its move that it makes.
  std::vector<double> shares(units);
  for (Index first = 0; first < std::ssize(move_); first += units) {
    add_products(shares, std::span(move_).subspan(first), std::span(move_).subspan(first));
  }
  is_far_ = false;
  for (double& share : shares) {
    const bool is_long = share > longest_move * longest_move;
    is_far_ |= is_long;
    share = is_long ? relaxation * longest_move / std::sqrt(share) : relaxation;
  }
  for (Index first = 0; first < std::ssize(move_); first += units) {
    add_products(std::span(expansion_.point).subspan(first, units), shares,
                 std::span(move_).subspan(first));
  }
}

/// Keeps the solution, unless an earlier one was higher.
void LaplaceFit::record(WorkingModel& working, bool converged, double gain_to_come) {
  Estimates found;
  if (gamma_) {
    found = gamma_->estimates();
  } else {
    found = {.log_likelihood = working.value(),
             .coefficients = working.coefficients(),
             .covariance = working.covariance(tilts_coefficients_),
             .rank = working.schur().rank(),
             .variances = working.variances()};
  }
  found.log_likelihood +=
      gain_to_come + bilinear(found.coefficients, model_->fixed.prior, found.coefficients) / 2;
  if (response_.histogram) {
    found.size = std::exp(log_size_);
    found.log_likelihood += response_.histogram->log_constant(found.size);
  }
  found.converged = converged && std::isfinite(found.log_likelihood);
  found.separated = is_separated(*model_, found.covariance);
  if (!estimates_.converged ||
      (found.converged && found.log_likelihood > estimates_.log_likelihood)) {
    estimates_ = std::move(found);
  }
}

bool LaplaceFit::leaves_for_other_maximum(WorkingModel& working) {
  // The working model ranks distant maxima only roughly, so one that seems a little lower is tried.
  constexpr double margin = 2;
  if (gamma_ || std::exchange(has_looked_elsewhere_, true)) {
    return false;
  }
  const std::optional<std::vector<double>> other = working.find_other_maximum(1e-4, margin);
  if (!other) {
    return false;
  }
  variances_ = *other;
  coefficients_ = working.coefficients();
  model_->predict(working.coefficients(), working.effects(), move_);
  add_scaled(move_, -1, expansion_.point);
  move_point(1);
  last_move_.clear();
  last_variance_step_.clear();
  steps_ = 0;
  return true;
}

ContrastTest LaplaceFit::test(const ModelStructure& full, const Matrix<double>& contrast,
                              WorkingModel& working) const {
  // With the tilt in the gradient, the statistic is the score of Laplace's approximation, whose
  // mean does not depend on the sizes of the samples.
  Quadratic quadratic = expansion_.quadratic;
  add_scaled(quadratic.gradient, 1, tilt_);
  return test_contrast(working, full, quadratic, 0, estimates_.variances, contrast);
}

}  // namespace cellwarp::de
