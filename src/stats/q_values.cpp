#include "stats/q_values.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "stats/bisection.hpp"
#include "stats/false_discovery.hpp"

namespace cellwarp::stats {
namespace {

constexpr int knots = 19;
constexpr int inner_knots = knots - 2;
constexpr double smoother_df = 3;
using Curve = std::array<double, knots>;

/// The cubic smoothing spline through equally spaced `values`, by Reinsch's equations:
/// (R + penalty D D') curvature = D values, and the fit is values - penalty D' curvature, where D
/// takes second differences.
Curve smooth(Curve values, double penalty) {
  const std::array<double, 3> bands = {2.0 / 3 + 6 * penalty, 1.0 / 6 - 4 * penalty, penalty};
  std::array<std::array<double, inner_knots>, inner_knots> system{};
  std::array<double, inner_knots> curvature{};
  for (int i = 0; i < inner_knots; ++i) {
    curvature[i] = values[i] - 2 * values[i + 1] + values[i + 2];
    for (int j = std::max(0, i - 2); j < std::min(inner_knots, i + 3); ++j) {
      system[i][j] = bands[std::abs(i - j)];
    }
  }
  for (int pivot = 0; pivot < inner_knots; ++pivot) {
    for (int i = pivot + 1; i < std::min(inner_knots, pivot + 3); ++i) {
      const double factor = system[i][pivot] / system[pivot][pivot];
      curvature[i] -= factor * curvature[pivot];
      for (int j = pivot; j < inner_knots; ++j) {
        system[i][j] -= factor * system[pivot][j];
      }
    }
  }
  for (int i = inner_knots - 1; i >= 0; --i) {
    for (int j = i + 1; j < inner_knots; ++j) {
      curvature[i] -= system[i][j] * curvature[j];
    }
    curvature[i] /= system[i][i];
    values[i] -= penalty * curvature[i];
    values[i + 1] += 2 * penalty * curvature[i];
    values[i + 2] -= penalty * curvature[i];
  }
  return values;
}

double smoother_trace(double penalty) {
  double trace = 0;
  for (int i = 0; i < knots; ++i) {
    Curve unit{};
    unit[i] = 1;
    trace += smooth(unit, penalty)[i];
  }
  return trace;
}

double share_above(std::span<const double> p_values, double lambda) {
  const auto tested = std::ranges::count_if(p_values, [](double p) { return !std::isnan(p); });
  const auto above = std::ranges::count_if(p_values, [&](double p) { return p >= lambda; });
  return static_cast<double>(above) / (static_cast<double>(tested) * (1 - lambda));
}

}  // namespace

double null_share(std::span<const double> p_values, std::optional<double> lambda) {
  if (lambda) {
    return std::min(1.0, share_above(p_values, *lambda));
  }
  Curve shares;
  for (int i = 0; i < knots; ++i) {
    shares[i] = share_above(p_values, (i + 1) / 20.0);
  }
  const double penalty =
      bisect(1, 1e4, [](double trial) { return smoother_trace(trial) > smoother_df; });
  return std::min(1.0, smooth(shares, penalty).back());
}

std::optional<double> usable_null_share(std::span<const double> p_values,
                                        std::optional<double> lambda) {
  // With fewer, the smoothed share is mostly noise.
  constexpr std::ptrdiff_t fewest_to_smooth = 100;
  const auto tested = std::ranges::count_if(p_values, [](double p) { return !std::isnan(p); });
  if (tested < (lambda ? 1 : fewest_to_smooth)) {
    return std::nullopt;
  }
  const double share = null_share(p_values, lambda);
  return share > 0 ? std::optional(share) : std::nullopt;
}

std::vector<double> q_values(std::span<const double> p_values, double share_of_nulls) {
  std::vector<double> adjusted = benjamini_hochberg(p_values);
  for (double& value : adjusted) {
    value *= share_of_nulls;
  }
  return adjusted;
}

}  // namespace cellwarp::stats
