#include "de/expansion.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "de/small_algebra.hpp"
#include "stats/gamma_functions.hpp"

namespace cellwarp::de {

// Where a gene is mostly detected, float32 would lose the few misses in the sum of the
// probabilities. Such a unit is passed with its signs turned, which sums the probabilities of a
// miss.

void Expansion::request(const CellLayout& layout, std::optional<double> log_size,
                        std::span<float> coefficients) {
  for (Index first = 0; first < std::ssize(coefficients); first += layout.dimensions) {
    const float sign = !log_size && static_cast<float>(point[first]) > 0 ? -1 : 1;
    for (Index row = first; row < first + layout.dimensions; ++row) {
      const double shift = row == first ? log_size.value_or(0) : 0;
      const auto rounded = static_cast<float>(point[row] - shift);
      coefficients[row] = sign * rounded;
      point[row] = rounded + shift;
    }
  }
}

void Expansion::read(const CellLayout& layout, std::span<const double> sums,
                     std::span<const double> detected) {
  // Under separation the weights of a group vanish. This floor keeps the equations solvable, and
  // leaves the maximum where it is.
  constexpr double least_weight = 1e-10;
  const UnitTable table = layout.shape();
  const Index dimensions = layout.dimensions;
  quadratic.constant = 0;
  quadratic.gradient.resize(point.size());
  reset(quadratic.curvature, std::ssize(point), dimensions);
  reset(skews, layout.units(), table.widths[skew_channel]);

  const Index sums_per_unit =
      table.channel_start(detected.empty() ? count_channels : logistic_channels);
  for (Index unit = 0; unit < layout.units(); ++unit) {
    const double* values = &sums[unit * sums_per_unit];
    const double* scores = values + table.widths[value_channel];
    const double* weights = scores + table.widths[score_channel];
    std::copy_n(weights + table.widths[weight_channel], skews.cols(), skews.row(unit).begin());
    quadratic.constant += values[0];

    const std::span<const double> local(&point[unit * dimensions], dimensions);
    const auto cells = static_cast<double>(layout.unit_cells[unit]);
    const bool is_turned = !detected.empty() && local[0] > 0;
    const double sign = is_turned ? -1 : 1;
    scale(skews.row(unit), sign);
    for (Index j = 0; j < dimensions; ++j) {
      const Index row = unit * dimensions + j;
      const std::span<double> curvature = quadratic.curvature.row(row);
      for (Index k = 0; k < dimensions; ++k) {
        curvature[k] = weights[layout.pair(j, k)];
      }
      curvature[j] += least_weight * cells;
      const double pull = dot(curvature, local);
      quadratic.constant -= (sign * scores[j] + pull / 2) * local[j];
      quadratic.gradient[row] = sign * scores[j] + pull + (detected.empty() ? 0 : detected[row]);
    }
    // Over all cells, the local columns other than the constant sum to 0.
    quadratic.gradient[unit * dimensions] -= is_turned ? cells : 0;
  }
}

void Expansion::find_tilt(const CellLayout& layout, const Matrix<double>& unit_covariances,
                          std::vector<double>& tilt) const {
  const Index width = layout.random_dimensions;
  tilt.assign(point.size(), 0);
  for (Index j = 0; j < width; ++j) {
    for (Index k = 0; k < width; ++k) {
      for (Index l = 0; l < layout.dimensions; ++l) {
        const Index triple = layout.triple(j, k, l);
        for (Index unit = 0; unit < layout.units(); ++unit) {
          tilt[unit * layout.dimensions + l] -=
              unit_covariances(unit, j * width + k) * skews(unit, triple) / 2;
        }
      }
    }
  }
}

Matrix<double> Expansion::find_stiffness(const ModelStructure& model,
                                         const Matrix<double>& unit_covariances) const {
  const Index dimensions = model.layout.dimensions;
  Matrix<double> stiffness(model.fixed.size(), model.fixed.size(), 0);
  for (Index row = 0; row < model.fixed.map.rows(); ++row) {
    const Index j = row % dimensions;
    const double share = unit_covariances(row / dimensions, 0) * quadratic.curvature(row, j);
    // The random effect takes up most of a change in a unit's intercept, but none in its slopes.
    const double curvature = j == 0 ? share * std::pow(1 - share, 2) / 2 : share / 2;
    const std::span<const double> x = model.fixed.map.row(row);
    for (Index column = 0; column < stiffness.rows(); ++column) {
      add_scaled(stiffness.row(column), curvature * x[column], x);
    }
  }
  return stiffness;
}

double Expansion::weighted_product(std::span<const double> a, std::span<const double> b) const {
  const Index dimensions = quadratic.curvature.cols();
  double sum = 0;
  for (Index first = 0; first < quadratic.curvature.rows(); first += dimensions) {
    sum += bilinear(a.subspan(first), quadratic.curvature.view().row_range(first, dimensions),
                    b.subspan(first));
  }
  return sum;
}

CountHistogram::CountHistogram(std::span<const float> counts) {
  // Several tallies, since most counts are equal and would otherwise wait for one another.
  constexpr std::size_t tallies = 4;
  constexpr int direct = 512;
  std::array<std::array<std::int32_t, tallies>, direct> small{};
  std::vector<float> others;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const auto whole = static_cast<int>(std::min<float>(counts[i], direct - 1));
    if (static_cast<float>(whole) == counts[i]) {
      ++small[whole][i % tallies];
    } else {
      others.push_back(counts[i]);
    }
  }
  for (int count = 1; count < direct; ++count) {
    const auto [a, b, c, d] = small[count];
    if (a + b + c + d > 0) {
      bins_.push_back({static_cast<double>(count), static_cast<double>(a + b + c + d)});
    }
  }
  std::ranges::sort(others);
  for (const float count : others) {
    if (bins_.empty() || bins_.back().count != count) {
      bins_.push_back({count, 0});
    }
    ++bins_.back().cells;
  }
}

double CountHistogram::log_constant(double size) const {
  const double base = stats::log_gamma(size);
  double sum = 0;
  for (const auto [count, cells] : bins_) {
    sum += cells * (stats::log_gamma(count + size) - base - stats::log_gamma(count + 1));
  }
  return sum;
}

std::pair<double, double> CountHistogram::derivatives(double size) const {
  const double first_base = stats::digamma(size);
  const double second_base = stats::trigamma(size);
  // The two gamma functions at the last count plus the size, less their bases.
  double first_term = 0;
  double second_term = 0;
  double last_count = 0;
  std::pair<double, double> sums;
  for (const auto [count, cells] : bins_) {
    if (count == last_count + 1) {
      const double reciprocal = 1 / (last_count + size);
      first_term += reciprocal;
      second_term -= reciprocal * reciprocal;
    } else {
      first_term = stats::digamma(count + size) - first_base;
      second_term = stats::trigamma(count + size) - second_base;
    }
    last_count = count;
    sums.first += cells * first_term;
    sums.second += cells * second_term;
  }
  return sums;
}

SizeStep step_log_size(const CellLayout& layout, std::span<const double> sums,
                       const CountHistogram& histogram, double size, std::span<const double> move,
                       const Matrix<double>& unit_covariances) {
  constexpr double longest_step = 1.5;
  constexpr double nearly_poisson = 8;
  constexpr double smallest_size = 1e-4;
  constexpr double largest_size = 1e4;
  const UnitTable table = layout.shape();
  const Index width = layout.random_dimensions;
  const auto [first, second] = histogram.derivatives(size);

  // The kernel's predictor is the log mean less the log size, so at a fixed mean the derivative in
  // the log size is size * d/d(size) - d/d(predictor).
  double slope = size * first;
  double curvature = -size * first - size * size * second;
  for (Index unit = 0; unit < layout.units(); ++unit) {
    const auto channel = [&](Channel which) {
      return &sums[unit * table.channel_start(count_channels) + table.channel_start(which)];
    };
    const double* weights = channel(weight_channel);
    const double* shares = channel(share_channel);
    const double softplus = size * channel(softplus_channel)[0];
    slope -= softplus + channel(score_channel)[0];
    curvature += softplus - 2 * size * shares[0] + weights[0];
    for (Index j = 0; j < layout.dimensions; ++j) {
      slope += (weights[j] - size * shares[j]) * move[unit * layout.dimensions + j];
    }
    for (Index j = 0; j < width; ++j) {
      for (Index k = 0; k < width; ++k) {
        const Index pair = layout.pair(j, k);
        slope -= unit_covariances(unit, j * width + k) *
                 (size * channel(spread_channel)[pair] - channel(skew_channel)[pair]) / 2;
      }
    }
  }

  double step = slope / std::max(curvature, std::abs(slope) / longest_step);
  if (size > nearly_poisson && step > 0) {
    // The likelihood is then nearly quadratic in 1 / size, where Newton's step is step / (1 -
    // step).
    const double shrink = step < 0.5 ? 1 - step / (1 - step) : 0;
    step = -std::log(std::max(shrink, 0.1));
  }
  step = std::clamp(step, std::log(smallest_size / size), std::log(largest_size / size));
  return std::isfinite(step) ? SizeStep{step, std::abs(slope * step) / 2} : SizeStep{};
}

}  // namespace cellwarp::de
