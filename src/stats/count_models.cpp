#include "stats/count_models.hpp"

#include <algorithm>
#include <cmath>

namespace cellwarp::stats {
namespace {

constexpr Index grid_points = 21;

double dispersion_at(double grid_place) {
  return 0.1 * std::exp2(grid_place - 10);
}

}  // namespace

CountModels::CountModels(const Context& context, MatrixView<const float> counts,
                         MatrixView<const double> design, MatrixView<const double> log_offsets)
    : backend_(context.backend()),
      counts_(backend_, counts),
      design_(backend_, design),
      log_offsets_(backend_, log_offsets),
      coefficients_(backend_, counts.rows, design.cols) {}

std::vector<CountFit> CountModels::fit(std::span<const double> dispersions) {
  std::vector<CountFit> fits(dispersions.size());
  const DeviceInput<double> input(backend_, dispersions);
  const DeviceOutput<CountFit> output(backend_, fits);
  backend_.primitives<CountRegressionPrimitives>().fit(
      {counts_.matrix(), design_.matrix(), log_offsets_.matrix(), input.span()},
      {.warm_start = fitted_}, coefficients_.matrix(), output.span());
  output.fetch();
  fitted_ = true;
  return fits;
}

Matrix<double> CountModels::coefficients() const {
  return to_host(backend_, coefficients_.matrix());
}

Matrix<double> CountModels::dispersion_profiles() {
  const Index rows = coefficients_.rows();
  Matrix<double> profiles(rows, grid_points);
  for (Index point = 0; point < grid_points; ++point) {
    const std::vector<CountFit> fits =
        fit(std::vector<double>(rows, dispersion_at(static_cast<double>(point))));
    for (Index row = 0; row < rows; ++row) {
      profiles(row, point) = fits[row].log_likelihood - fits[row].log_determinant / 2;
    }
  }
  return profiles;
}

/// The peak of the quartic through the five points around the best, or of the parabola through
/// three next to an end of the grid.
double best_dispersion(std::span<const double> profile) {
  const Index best = std::ranges::max_element(profile) - profile.begin();
  const Index room = std::min(best, grid_points - 1 - best);
  if (room == 0) {
    return dispersion_at(static_cast<double>(best));
  }
  const double* at = &profile[best];
  const double curvature = at[1] - 2 * at[0] + at[-1];
  const double slope = (at[1] - at[-1]) / 2;
  double shift = -slope / curvature;
  if (room > 1) {
    const double third = (at[2] - at[-2]) / 2 - 2 * slope;
    const double fourth = at[2] - 2 * at[0] + at[-2] - 4 * curvature;
    for (int pass = 0; pass < 3; ++pass) {
      const double square = shift * shift;
      const double rest = third * (3 * square - 1) / 6 + fourth * shift * (2 * square - 1) / 12;
      shift = std::clamp(-(slope + rest) / curvature, -1.0, 1.0);
    }
  }
  return dispersion_at(static_cast<double>(best) + shift);
}

}  // namespace cellwarp::stats
