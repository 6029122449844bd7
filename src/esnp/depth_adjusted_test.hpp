#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "walk/depth_strata.hpp"

namespace cellwarp::esnp {

/// Compares a score between two groups of cells, among cells of like depth.
///
/// Within each stratum of depth, the score's trend with ln(depth) is removed. The statistic is the
/// sum of the group's residuals. Its tail is that of a Pearson type III distribution with the
/// variance and skewness that it has when cells are exchanged within strata.
class DepthAdjustedTest {
 public:
  explicit DepthAdjustedTest(std::span<const double> depths);

  /// The two-sided ln(p), or NaN if a group is empty. `scores` is by cell; `step` is the gap
  /// between its two lowest values, of which half is given up as a correction for continuity.
  double log_pval(std::span<const double> scores, double step, std::span<const std::int32_t> group,
                  std::span<const std::int32_t> reference) const;

 private:
  walking::DepthStrata strata_;
  std::vector<double> log_depths_;
};

}  // namespace cellwarp::esnp
