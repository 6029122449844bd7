#include "esnp/depth_adjusted_test.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>

#include "stats/tails.hpp"

namespace cellwarp::esnp {
namespace {

/// A smaller stratum gets no trend, which would take up too much of its variation.
constexpr double min_cells_for_trend = 20;
constexpr double min_depth_variance = 1e-8;

void add_cell(double x, double y, PowerSums& sums) {
  sums.cells += 1;
  sums.x += x;
  sums.xx += x * x;
  sums.xxx += x * x * x;
  if (y != 0) {
    sums.y += y;
    sums.xy += x * y;
    sums.xxy += x * x * y;
    sums.yy += y * y;
    sums.xyy += x * y * y;
    sums.yyy += y * y * y;
  }
}

PowerSums operator+(const PowerSums& a, const PowerSums& b) {
  return {a.cells + b.cells, a.x + b.x,     a.xx + b.xx, a.xxx + b.xxx, a.y + b.y,
          a.xy + b.xy,       a.xxy + b.xxy, a.yy + b.yy, a.xyy + b.xyy, a.yyy + b.yyy};
}

/// The sum of the group's residuals, and its moments when the group is drawn without replacement.
struct Statistic {
  double sum = 0;
  double variance = 0;
  double third_moment = 0;

  void add_stratum(const PowerSums& group, const PowerSums& reference) {
    const PowerSums all = group + reference;
    const double n = all.cells;
    const double spread = all.xx - all.x * all.x / n;
    const bool has_trend = n >= min_cells_for_trend && spread > min_depth_variance * n;
    // The residuals are y - a - b x.
    const double b = has_trend ? (all.xy - all.x * all.y / n) / spread : 0;
    const double a = (all.y - b * all.x) / n;
    const double squares = std::max(0.0, all.yy - a * all.y - b * all.xy);
    const double cubes =
        all.yyy - 3 * (a * all.yy + b * all.xyy) +
        3 * (a * a * all.y + 2 * a * b * all.xy + b * b * all.xxy) -
        (a * a * a * n + 3 * a * a * b * all.x + 3 * a * b * b * all.xx + b * b * b * all.xxx);

    const double pairs = group.cells * reference.cells;
    sum += group.y - a * group.cells - b * group.x;
    variance += pairs / (n - 1) * squares / n;
    if (n > 2) {
      third_moment += pairs * (reference.cells - group.cells) / ((n - 1) * (n - 2)) * cubes / n;
    }
  }
};

bool is_empty(const StratifiedSums& sums) {
  return std::ranges::all_of(sums, [](const PowerSums& stratum) { return stratum.cells == 0; });
}

}  // namespace

DepthAdjustedTest::DepthAdjustedTest(std::span<const double> depths) {
  std::vector<std::int32_t> whole_depths;
  for (const double depth : depths) {
    whole_depths.push_back(static_cast<std::int32_t>(std::min(std::ceil(depth), 1e9)));
  }
  strata_ = walking::stratify(whole_depths);
  std::vector<double> origins(strata_.count);
  for (const auto [stratum, depth] : std::views::zip(strata_.of_cell, depths)) {
    origins[stratum] = depth;
  }
  for (const auto [stratum, depth] : std::views::zip(strata_.of_cell, depths)) {
    log_depths_.push_back(std::log((1 + depth) / (1 + origins[stratum])));
  }
}

StratifiedSums DepthAdjustedTest::sum_scores(std::span<const std::int32_t> cells,
                                             std::span<const double> scores) const {
  StratifiedSums sums(strata_.count);
  for (const std::int32_t cell : cells) {
    add_cell(log_depths_[cell], scores[cell], sums[strata_.of_cell[cell]]);
  }
  return sums;
}

std::vector<StratifiedSums> DepthAdjustedTest::sum_types(std::span<const std::int32_t> cells,
                                                         const Factor& types) const {
  std::vector by_type(types.levels.size(), StratifiedSums(strata_.count));
  for (const std::int32_t cell : cells) {
    add_cell(log_depths_[cell], 1, by_type[types.codes[cell]][strata_.of_cell[cell]]);
  }
  // The cells of the other types have a score of 0, and so add only to the sums without y.
  for (Index stratum = 0; stratum < strata_.count; ++stratum) {
    PowerSums all;
    for (const StratifiedSums& of_type : by_type) {
      all = all + of_type[stratum];
    }
    for (StratifiedSums& of_type : by_type) {
      PowerSums& sums = of_type[stratum];
      sums.cells = all.cells;
      sums.x = all.x;
      sums.xx = all.xx;
      sums.xxx = all.xxx;
    }
  }
  return by_type;
}

double DepthAdjustedTest::log_pval(const StratifiedSums& group, const StratifiedSums& reference,
                                   double step) {
  if (is_empty(group) || is_empty(reference)) {
    return std::nan("");
  }
  Statistic statistic;
  for (const auto& [of_group, of_reference] : std::views::zip(group, reference)) {
    if (of_group.cells > 0 && of_reference.cells > 0) {
      statistic.add_stratum(of_group, of_reference);
    }
  }
  const auto [sum, variance, third_moment] = statistic;
  if (std::abs(sum) <= step / 2 || variance <= 0) {
    return 0;
  }
  const double z = (std::abs(sum) - step / 2) / std::sqrt(variance);
  const double skewness = (sum > 0 ? third_moment : -third_moment) / std::pow(variance, 1.5);
  // On the short side of a skewed distribution, the normal tail is the cautious one.
  const double log_tail =
      skewness > 0.01 ? stats::log_pearson3_tail(z, skewness) : stats::log_normal_tail(z);
  return std::min(0.0, std::numbers::ln2 + log_tail);
}

}  // namespace cellwarp::esnp
