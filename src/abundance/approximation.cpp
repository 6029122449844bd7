#include "abundance/approximation.hpp"

#include <algorithm>
#include <cmath>

#include "abundance/dense.hpp"

namespace cellwarp::abundance {
namespace {

/// A point, with the likelihood's gradient and information there.
struct Expansion {
  explicit Expansion(const Model& model)
      : slopes(Dense::Zero(model.leaves, model.columns)),
        donor_effects(Dense::Zero(model.leaves, model.donors)),
        within_donors(Vector::Zero(model.samples)),
        log_phi(Vector::Zero(model.leaves)),
        dispersion_scores(Vector::Zero(model.leaves)),
        scores(Dense::Zero(model.leaves, model.samples)),
        information(Dense::Zero(model.leaves, model.samples)) {}

  Dense slopes;
  Dense donor_effects;
  Vector within_donors;
  Vector log_phi;
  Vector dispersion_scores;
  /// Leaves x samples, for the log mean of each count.
  Dense scores;
  Dense information;
};

template <class Values>
void store(const Values& values, std::span<float> target) {
  for (Index i = 0; i < std::ssize(target); ++i) {
    target[i] = static_cast<float>(values[i]);
  }
}

void approximate_slopes(const Model& model, const Expansion& point, Index leaf, double information,
                        Approximation& result) {
  const auto x = mapped(model.geometry.design.matrix);
  // The ridge keeps the slope of a leaf that is absent from a whole group finite.
  Dense precision = x.transpose() * point.information.row(leaf).asDiagonal() * x;
  precision.diagonal().array() += 0.1;
  const Dense covariance = inverse_of_positive(precision);
  const Dense factor = lower_cholesky(covariance * information);

  const Vector target =
      point.slopes.row(leaf).transpose() +
      covariance * (x.transpose() * point.scores.row(leaf).transpose()) +
      mapped(model.geometry.donor_slopes) * point.donor_effects.row(leaf).transpose();
  store(target, result.slope_targets.row(leaf));
  for (Index column = 0; column < model.columns; ++column) {
    const double diagonal = factor(column, column);
    result.slope_precisions(leaf, column) = static_cast<float>(1 / (diagonal * diagonal));
    for (Index later = column + 1; later < model.columns; ++later) {
      result.slope_carries(leaf, column * model.columns + later) =
          static_cast<float>(factor(later, column) / diagonal);
    }
  }
}

void approximate_donors(const Model& model, const Expansion& point, Index leaf, double information,
                        Approximation& result) {
  const double donor_information = information * model.samples / model.donors;
  std::vector<double> target = to_vector(point.donor_effects.row(leaf));
  for (Index sample = 0; sample < model.samples; ++sample) {
    target[model.geometry.donor_of[sample]] += point.scores(leaf, sample) / donor_information;
  }
  model.geometry.remove_between(target);
  store(target, result.donor_targets.row(leaf));
}

/// That of a normal variance, on the samples that the other effects leave free.
double dispersion_precision(const Model& model, const Expansion& point, Index leaf) {
  const double phi = std::exp(point.log_phi[leaf]);
  const double fitted = model.repeated_measures() ? model.donors : model.columns;
  const double free_share = 0.7 * (1 - fitted / model.samples);
  return free_share * (point.information.row(leaf) / phi).squaredNorm() / 2;
}

Approximation approximate(const Model& model, const Expansion& point) {
  Approximation result = {
      .slope_targets = Matrix<float>(model.leaves, model.columns),
      .slope_precisions = Matrix<float>(model.leaves, model.columns),
      .slope_carries = Matrix<float>(model.leaves, model.columns * model.columns, 0),
      .donor_targets = Matrix<float>(model.leaves, model.donors),
      .within_targets = std::vector<float>(model.samples)};
  double all_information = 0;
  for (Index leaf = 0; leaf < model.leaves; ++leaf) {
    const double information = std::max(point.information.row(leaf).mean(), 0.3 / model.samples);
    all_information += information;
    const double inverse_count = 1 / information - std::exp(-point.log_phi[leaf]);
    result.inverse_counts.push_back(static_cast<float>(std::max(inverse_count, 0.0)));
    approximate_slopes(model, point, leaf, information, result);
    approximate_donors(model, point, leaf, information, result);

    const double precision = dispersion_precision(model, point, leaf);
    result.dispersion_precisions.push_back(static_cast<float>(precision));
    // Far from its maximum the likelihood is nearly straight, and a full Newton step overshoots.
    const double limit = 2 + 1.5 * precision;
    const double score = std::clamp(point.dispersion_scores[leaf], -limit, limit);
    result.dispersion_pulls.push_back(static_cast<float>(precision * point.log_phi[leaf] + score));
  }
  const Vector within =
      point.within_donors + point.scores.colwise().sum().transpose() / all_information;
  store(model.geometry.split(to_vector(within)).within, result.within_targets);
  return result;
}

}  // namespace

Approximation pilot_approximation(const Model& model) {
  const auto x = mapped(model.geometry.design.matrix);
  const Dense counts = mapped(model.study.counts).transpose().array() + 0.5;
  const Dense log_shares =
      (counts.array().rowwise() / mapped(model.cells).transpose().array()).log();
  const Dense slopes = log_shares * mapped(model.geometry.regression).transpose();
  const Dense residuals = log_shares - slopes * x.transpose();
  const Vector poisson_variances = counts.rowwise().mean().cwiseInverse();

  // Alternates between the samples' normalisations and the leaves' dispersions.
  Vector normalisations = Vector::Zero(model.samples);
  Vector dispersions;
  Vector information;
  for (int pass = 0; pass < 5; ++pass) {
    const Vector variances =
        (residuals.rowwise() - normalisations.transpose()).rowwise().squaredNorm() /
        static_cast<double>(model.samples - model.columns);
    dispersions = (variances - poisson_variances).cwiseMax(poisson_variances / 4).cwiseMin(5);
    information = (poisson_variances + dispersions).cwiseInverse();
    normalisations = residuals.transpose() * information / information.sum();
  }

  Expansion point(model);
  point.log_phi = -dispersions.array().log();
  point.within_donors = normalisations;
  point.information.colwise() = information;
  for (Index leaf = 0; leaf < model.leaves; ++leaf) {
    const SampleParts parts = model.geometry.split(to_vector(residuals.row(leaf)));
    point.donor_effects.row(leaf) = mapped(parts.donor);
  }
  point.slopes = slopes - point.donor_effects * mapped(model.geometry.donor_slopes).transpose();
  return approximate(model, point);
}

Approximation approximation_around(const Model& model, std::span<const ChainState> states) {
  const double weight = 1 / static_cast<double>(states.size());
  Expansion point(model);
  for (const ChainState& state : states) {
    point.slopes += weight * mapped(state.slopes);
    point.donor_effects += weight * mapped(state.donor_effects)(model.carrier, Eigen::all);
    point.within_donors += weight * mapped(state.within_donors);
    point.log_phi += weight * mapped(state.log_phi);
    point.dispersion_scores += weight * mapped(state.dispersion_scores);
  }
  for (Index leaf = 0; leaf < model.leaves; ++leaf) {
    const double mean_phi = std::exp(point.log_phi[leaf]);
    for (const ChainState& state : states) {
      const double phi = std::exp(state.log_phi[leaf]);
      for (Index sample = 0; sample < model.samples; ++sample) {
        const double mean = model.cells[sample] * std::exp(state.log_rate(model, sample, leaf));
        const double residual = model.study.counts(sample, leaf) - mean;
        point.scores(leaf, sample) += weight * phi * residual / (mean + phi);
        point.information(leaf, sample) += weight * mean_phi * mean / (mean + mean_phi);
      }
    }
  }
  return approximate(model, point);
}

}  // namespace cellwarp::abundance
