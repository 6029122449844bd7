#include "esnp/depth_adjusted_test.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "stats/tails.hpp"

namespace cellwarp::esnp {
namespace {

/// A smaller stratum gets no trend, which would take up too much of its variation.
constexpr double min_cells_for_trend = 20;

/// Sums over the cells of one stratum, of x = ln(depth) and the score y.
struct Stratum {
  double cells = 0;
  double x = 0;
  double y = 0;
  double xx = 0;
  double xy = 0;
  double intercept = 0;
  double slope = 0;

  double group_cells = 0;
  double squares = 0;
  double cubes = 0;

  void fit() {
    const double spread = xx - x * x / cells;
    const bool has_trend = cells >= min_cells_for_trend && spread > 1e-9 * xx;
    slope = has_trend ? (xy - x * y / cells) / spread : 0;
    intercept = (y - slope * x) / cells;
  }

  // The moments of a sum drawn without replacement.
  double variance() const {
    return cells < 2 ? 0 : group_cells * (cells - group_cells) / (cells - 1) * squares / cells;
  }
  double third_moment() const {
    const double others = cells - group_cells;
    return cells < 3 ? 0
                     : group_cells * others * (others - group_cells) / ((cells - 1) * (cells - 2)) *
                           cubes / cells;
  }
};

}  // namespace

DepthAdjustedTest::DepthAdjustedTest(std::span<const double> depths) {
  std::vector<std::int32_t> whole_depths;
  for (const double depth : depths) {
    whole_depths.push_back(static_cast<std::int32_t>(std::min(std::ceil(depth), 1e9)));
    log_depths_.push_back(std::log1p(depth));
  }
  strata_ = walking::stratify(whole_depths);
}

double DepthAdjustedTest::log_pval(std::span<const double> scores, double step,
                                   std::span<const std::int32_t> group,
                                   std::span<const std::int32_t> reference) const {
  if (group.empty() || reference.empty()) {
    return std::nan("");
  }
  std::vector<Stratum> strata(strata_.count);
  for (const auto cells : {group, reference}) {
    for (const std::int32_t cell : cells) {
      Stratum& stratum = strata[strata_.of_cell[cell]];
      const double x = log_depths_[cell];
      stratum.cells += 1;
      stratum.x += x;
      stratum.y += scores[cell];
      stratum.xx += x * x;
      stratum.xy += x * scores[cell];
    }
  }
  std::ranges::for_each(strata, &Stratum::fit);

  const auto add_residual = [&](std::int32_t cell) {
    Stratum& stratum = strata[strata_.of_cell[cell]];
    const double residual = scores[cell] - stratum.intercept - stratum.slope * log_depths_[cell];
    stratum.squares += residual * residual;
    stratum.cubes += residual * residual * residual;
    return residual;
  };
  double sum = 0;
  for (const std::int32_t cell : group) {
    sum += add_residual(cell);
    strata[strata_.of_cell[cell]].group_cells += 1;
  }
  std::ranges::for_each(reference, add_residual);

  double variance = 0;
  double third_moment = 0;
  for (const Stratum& stratum : strata) {
    variance += stratum.variance();
    third_moment += stratum.third_moment();
  }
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
