#include "de/size_step.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "stats/gamma_functions.hpp"

namespace cellwarp::de {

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
      slope += (weights[j] - size * shares[j]) * move[j * layout.units() + unit];
    }
    for (Index j = 0; j < width; ++j) {
      for (Index k = 0; k < width; ++k) {
        const Index pair = layout.pair(j, k);
        slope -= unit_covariances(j * width + k, unit) *
                 (size * channel(spread_channel)[pair] - channel(skew_channel)[pair]) / 2;
      }
    }
  }

  double step = slope / std::max(curvature, std::abs(slope) / longest_step);
  if (size > nearly_poisson && step > 0) {
    // The likelihood is then nearly quadratic in 1 / size, so Newton's step is taken there.
    const double shrink = step < 0.5 ? 1 - step / (1 - step) : 0;
    step = -std::log(std::max(shrink, 0.1));
  }
  step = std::clamp(step, std::log(smallest_size / size), std::log(largest_size / size));
  return std::isfinite(step) ? SizeStep{step, std::abs(slope * step) / 2} : SizeStep{};
}

}  // namespace cellwarp::de
