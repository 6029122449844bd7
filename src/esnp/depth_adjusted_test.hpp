#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cellwarp/metadata.hpp"
#include "walk/depth_strata.hpp"

namespace cellwarp::esnp {

/// Sums over some cells of the products of x = ln(depth) and a score y, up to the third degree.
struct PowerSums {
  double cells = 0;
  double x = 0;
  double xx = 0;
  double xxx = 0;
  double y = 0;
  double xy = 0;
  double xxy = 0;
  double yy = 0;
  double xyy = 0;
  double yyy = 0;
};

/// A score in a group of cells, by stratum of depth.
using StratifiedSums = std::vector<PowerSums>;

/// Compares a score between two groups of cells, among cells of like depth.
///
/// Within each stratum of depth, the score's trend with ln(depth) is removed. The statistic is the
/// sum of the group's residuals. Its tail is that of a Pearson type III distribution with the
/// variance and skewness that it has when cells are exchanged within strata.
class DepthAdjustedTest {
 public:
  explicit DepthAdjustedTest(std::span<const double> depths);

  /// `scores` is by cell.
  StratifiedSums sum_scores(std::span<const std::int32_t> cells,
                            std::span<const double> scores) const;
  /// For each type, with a score of 1 for being of it. Each of `cells` must have a type.
  std::vector<StratifiedSums> sum_types(std::span<const std::int32_t> cells,
                                        const Factor& types) const;

  /// The two-sided ln(p), or NaN if a group is empty. `step` is the gap between the score's two
  /// lowest values, of which half is given up as a correction for continuity.
  static double log_pval(const StratifiedSums& group, const StratifiedSums& reference, double step);

 private:
  walking::DepthStrata strata_;
  /// Less that of some cell of the stratum, so that the sums of powers keep their digits.
  std::vector<double> log_depths_;
};

}  // namespace cellwarp::esnp
