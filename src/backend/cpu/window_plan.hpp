#pragma once

#include <span>
#include <utility>
#include <vector>

#include "backend/cpu/linked_variants.hpp"
#include "backend/cpu/score_panel.hpp"

namespace cellwarp::cpu {

/// A plan, cut at the edges of overlapping windows into segments, and those into groups of rows.
struct WindowPlan {
  static constexpr Index rows_per_group = 16;

  ScanPlan plan;
  std::vector<RowGroup> groups;
  /// For each row, its gain over its group's, with 16 binary places.
  Array<std::uint16_t> gain_shares;
  /// The groups of each segment.
  std::vector<VariantRange> segments;
  /// The windows that reach into the plan, each with its run of segments.
  std::vector<std::pair<Index, VariantRange>> windows;
};

/// Plans one scan of the variants that any window holds. A copy within a segment is left out.
std::vector<WindowPlan> plan_windows(Workers workers, const LinkedVariants& linked,
                                     std::span<const VariantRange> windows);

}  // namespace cellwarp::cpu
