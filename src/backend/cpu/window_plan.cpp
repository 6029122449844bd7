#include "backend/cpu/window_plan.hpp"

#include <algorithm>
#include <cmath>

namespace cellwarp::cpu {
namespace {

/// Overlapping windows cut at all their edges, so that each window is a run of disjoint stretches.
struct WindowStretches {
  explicit WindowStretches(std::span<const VariantRange> windows) {
    for (const VariantRange& window : windows) {
      edges.push_back(window.begin);
      edges.push_back(window.end);
    }
    std::ranges::sort(edges);
    edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
    covered.assign(edges.empty() ? 0 : edges.size() - 1, false);
    const auto place = [&](Index edge) { return std::ranges::lower_bound(edges, edge); };
    for (const VariantRange& window : windows) {
      runs.push_back({place(window.begin) - edges.begin(), place(window.end) - edges.begin()});
      std::fill(covered.begin() + runs.back().begin, covered.begin() + runs.back().end, true);
    }
  }

  /// Stretch s holds the variants `edges[s]` to `edges[s + 1] - 1`.
  std::vector<Index> edges;
  /// False for a gap between windows.
  std::vector<bool> covered;
  /// For each window, its stretches.
  std::vector<VariantRange> runs;
};

std::vector<Index> distinct_members(const LinkedVariants& linked,
                                    const WindowStretches& stretches) {
  std::vector<Index> members;
  for (std::size_t stretch = 0; stretch < stretches.covered.size(); ++stretch) {
    const Index first = linked.member_from(stretches.edges[stretch]);
    const Index end =
        stretches.covered[stretch] ? linked.member_from(stretches.edges[stretch + 1]) : first;
    for (Index member = first; member < end; ++member) {
      if (linked.original(member) < first) {
        members.push_back(member);
      }
    }
  }
  return members;
}

void append_group(WindowPlan& cut, VariantRange rows) {
  const ScanPlan& plan = cut.plan;
  RowGroup group = {rows};
  for (Index row = rows.begin; row < rows.end; ++row) {
    group.gain = std::max(group.gain, plan.gains[row]);
    group.margin = std::max(group.margin, plan.margin(row, 0));
    group.table_gain = std::max(group.table_gain, plan.gains[row] * plan.table_shares[row]);
  }
  for (Index row = rows.begin; row < rows.end; ++row) {
    cut.gain_shares.push_back(
        static_cast<std::uint16_t>(std::min(plan.gains[row] / group.gain * 0x1p16F, 65535.0F)));
  }
  // Rounding a share down costs up to half a unit of score, and rounding its product one.
  group.margin += 2 * group.gain;
  cut.groups.push_back(group);
}

WindowPlan cut_at_windows(ScanPlan whole, const WindowStretches& stretches) {
  WindowPlan cut = {std::move(whole)};
  const std::vector<Index>& variants = cut.plan.variants;
  std::vector<Index> stretch_of_segment;
  for (Index row = 0; row < cut.plan.size();) {
    const auto edge = std::ranges::upper_bound(stretches.edges, variants[row]);
    const Index end = std::ranges::lower_bound(variants, *edge) - variants.begin();
    const Index first_group = std::ssize(cut.groups);
    for (; row < end; row = cut.groups.back().rows.end) {
      append_group(cut, {row, std::min(end, row + WindowPlan::rows_per_group)});
    }
    cut.segments.push_back({first_group, std::ssize(cut.groups)});
    stretch_of_segment.push_back(edge - stretches.edges.begin() - 1);
  }
  const auto segment_at = [&](Index stretch) {
    return std::ranges::lower_bound(stretch_of_segment, stretch) - stretch_of_segment.begin();
  };
  for (Index window = 0; window < std::ssize(stretches.runs); ++window) {
    const VariantRange run = {segment_at(stretches.runs[window].begin),
                              segment_at(stretches.runs[window].end)};
    if (run.size() > 0) {
      cut.windows.emplace_back(window, run);
    }
  }
  return cut;
}

}  // namespace

std::vector<WindowPlan> plan_windows(Workers workers, const LinkedVariants& linked,
                                     std::span<const VariantRange> windows) {
  const WindowStretches stretches(windows);
  std::vector<WindowPlan> plans;
  for (ScanPlan& plan : plan_scan(workers, linked, distinct_members(linked, stretches))) {
    plans.push_back(cut_at_windows(std::move(plan), stretches));
  }
  return plans;
}

}  // namespace cellwarp::cpu
