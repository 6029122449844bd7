#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>

#include "eqtl/count_model.hpp"
#include "stats/gamma_functions.hpp"

namespace cellwarp::eqtl {
namespace {

using Eigen::ArrayXd;
using Eigen::MatrixXd;

constexpr double min_dispersion = 1e-5;
constexpr double max_dispersion = 1e4;
constexpr int max_rounds = 200;
/// On the scale of log means and of the log dispersion.
constexpr double longest_step = 2;

/// A Newton step in the log of the dispersion, at fixed means. The Cox-Reid term, minus half the
/// log determinant of X'WX, has the leverages as its derivatives by the log weights.
double dispersion_step(const ArrayXd& counts, const ArrayXd& means, const ArrayXd& leverages,
                       double dispersion) {
  const double size = 1 / dispersion;
  const double digamma_of_size = stats::digamma(size);
  const double trigamma_of_size = stats::trigamma(size);
  double slope = 0;
  double curvature = 0;
  for (Index i = 0; i < counts.size(); ++i) {
    const double share = means[i] / (means[i] + size);
    const double shortfall = (means[i] - counts[i]) / (means[i] + size);
    const double first = stats::digamma(counts[i] + size) - digamma_of_size -
                         std::log1p(means[i] * dispersion) + shortfall;
    const double second = stats::trigamma(counts[i] + size) - trigamma_of_size +
                          share * dispersion - shortfall / (means[i] + size);
    slope -= size * first - leverages[i] * share / 2;
    curvature += size * (first + size * second) + leverages[i] * share * (1 - share) / 2;
  }
  const double step = curvature < 0 ? -slope / curvature : std::copysign(1.0, slope);
  const double next = dispersion * std::exp(std::clamp(step, -longest_step, longest_step));
  return std::log(std::clamp(next, min_dispersion, max_dispersion) / dispersion);
}

}  // namespace

std::optional<CountNull> fit_count_null(std::span<const double> count_values,
                                        std::span<const double> offset_values,
                                        const Basis& covariates) {
  const Index donors = covariates.donors();
  const Index rank = covariates.rank();
  const Eigen::Map<const MatrixXd> design(covariates.rows().data, donors, rank);
  const ArrayXd counts = Eigen::Map<const ArrayXd>(count_values.data(), donors);
  const Eigen::Map<const ArrayXd> offsets(offset_values.data(), donors);

  ArrayXd log_means = offsets + std::log(counts.sum() / offsets.exp().sum());
  ArrayXd means = log_means.exp();
  const double excess = ((counts - means).square() - means).sum() / means.square().sum();
  double dispersion = std::clamp(excess, 0.01, 10.0);

  MatrixXd weighted(donors, rank);
  MatrixXd information(rank, rank);
  double damping = 1;
  double last_decrement = INFINITY;
  for (int round = 0; round < max_rounds; ++round) {
    const ArrayXd weights = means / (1 + dispersion * means);
    const ArrayXd roots = weights.sqrt();
    const ArrayXd residuals = (counts - means) / (1 + dispersion * means);
    weighted = design.array().colwise() * roots;
    information.setZero().selfadjointView<Eigen::Lower>().rankUpdate(weighted.transpose());
    const Eigen::LLT<MatrixXd> factor(information);
    if (factor.info() != Eigen::Success) {
      break;
    }
    factor.matrixU().solveInPlace<Eigen::OnTheRight>(weighted);

    const Eigen::VectorXd score = design.transpose() * residuals.matrix();
    const Eigen::VectorXd change = factor.solve(score);
    const double decrement = score.dot(change);
    const double step =
        dispersion_step(counts, means, weighted.rowwise().squaredNorm().array(), dispersion);
    if (decrement < 1e-10 && std::fabs(step) < 1e-5) {
      CountNull null = {dispersion, Matrix<double>(rank + 1, donors), Matrix<double>(1, donors)};
      Eigen::Map<MatrixXd> vectors(null.vectors.data(), donors, rank + 1);
      vectors.col(0) = residuals;
      vectors.rightCols(rank) = weighted.array().colwise() * roots;
      std::ranges::copy(weights, null.weights.data());
      return null;
    }

    // With outliers the expected information is too small, and full steps swing to and fro.
    damping = decrement > 0.9 * last_decrement ? std::max(damping / 2, 0.1)
                                               : std::min(damping * 1.3, 1.0);
    last_decrement = decrement;
    const ArrayXd shift = design * change;
    log_means += shift * std::min(damping, longest_step / shift.abs().maxCoeff());
    means = log_means.exp();
    dispersion *= std::exp(step);
  }
  return std::nullopt;
}

}  // namespace cellwarp::eqtl
