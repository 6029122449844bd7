#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/residuals.hpp"
#include "cellwarp/hotspot.hpp"

namespace cellwarp::hotspot {

/// What the calibrated test conditions on, by cell.
struct Nuisance {
  /// Log depth, or depth itself if any is negative. Empty if depth is not projected out.
  std::vector<double> depth;
  std::vector<std::span<const double>> numeric_covariates;
  /// One group for each combination of the categorical covariates that occurs. Cells of depth 0
  /// have no log depth, and are kept apart; so are very deep ones, under normal and none.
  std::vector<std::int32_t> group_of_cell;
  Index groups = 1;
};

/// Throws InputError for a covariate of the wrong length or with a missing value, and for too many
/// groups. The result refers to `options`.
Nuisance read_nuisance(Index cells, const CellModel& model, const AutocorrelationOptions& options);

/// The cells as rows of residuals: by group, within a group by stratum of like depth, and within a
/// stratum in the graph's order.
struct Strata {
  Strata(const CellGraph& graph, const Nuisance& nuisance);

  Index count() const { return std::ssize(stratum_runs) - 1; }
  Index groups() const { return std::ssize(group_runs) - 1; }
  Index first_row(Index group) const { return runs[group_runs[group]].first; }
  Index end_row(Index group) const { return runs[group_runs[group + 1] - 1].end; }

  Array<std::int32_t> node_of_row;
  Array<std::int32_t> row_of_node;
  Array<std::int32_t> stratum_of_row;
  /// As in `AutocorrelationDesign`. No stratum or group is empty.
  std::vector<RowRun> runs;
  std::vector<Index> stratum_runs;
  std::vector<Index> group_runs;
};

}  // namespace cellwarp::hotspot
