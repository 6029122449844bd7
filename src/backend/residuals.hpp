#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"
#include "backend/null_formulas.hpp"
#include "backend/tiles.hpp"

namespace cellwarp {

/// The cells in the order of the counts.
struct FitDesign {
  CellSummary summary;
  DeviceSpan<const double> predictors;
  /// Under bernoulli, each cell's bin.
  DeviceSpan<const std::uint8_t> bins;
};

/// Where each cell goes in a dense matrix of residuals.
struct ResidualRows {
  NullModel model = NullModel::danb;
  DeviceSpan<const std::int32_t> row_of_cell;
  /// By cell.
  DeviceSpan<const float> predictors;
};

/// Sums are float32 within a run and float64 across runs.
constexpr Index max_run_rows = 128;

/// Consecutive rows of one stratum. Strata are ranges of runs, and groups are ranges of strata.
struct RowRun {
  std::int32_t first = 0;
  std::int32_t end = 0;
  std::int32_t stratum = 0;
  std::int32_t group = 0;
};

/// A symmetric graph S on the rows, and what to project out of each column y of residuals. Within
/// each group, r = y - Q Q' y for the group's rows of the basis Q.
struct AutocorrelationDesign {
  /// Each edge once, in the order in which to visit them: sparse row i has edges from row
  /// `edge_owners[i]` to the rows that it lists.
  DeviceSparse edges;
  DeviceSpan<const std::int32_t> edge_owners;
  /// The row sums of S.
  DeviceSpan<const float> degrees;

  DeviceSpan<const RowRun> runs;
  /// The first run of each stratum and of each group, followed by the number of runs.
  DeviceSpan<const Index> stratum_runs;
  DeviceSpan<const Index> group_runs;

  /// Within a group, columns are orthonormal or zero.
  DeviceMatrix<const float> basis;
  /// S Q. With one group it saves a second pass over the edges, since
  /// y'Sy - r'Sr = (y + r)' S Q Q' y. With more groups it is not read.
  DeviceMatrix<const float> smoothed_basis;

  CELLWARP_HOST_DEVICE Index strata() const { return stratum_runs.size() - 1; }
  CELLWARP_HOST_DEVICE Index groups() const { return group_runs.size() - 1; }
};

/// The rows of the result of `autocorrelation_sums`, which has a column for each gene.
struct SumRows {
  /// y'Sy / 2.
  static constexpr Index edges = 0;
  /// The sum of degree times y^2.
  static constexpr Index degree_squares = 1;
  /// r'Sr / 2.
  static constexpr Index projected_edges = 2;

  static constexpr Index powers = 3;
  /// The sum of r^power over a stratum, for powers 2, 3 and 4.
  CELLWARP_HOST_DEVICE static constexpr Index moment(Index stratum, Index power) {
    return 3 + stratum * powers + power - 2;
  }
  static constexpr Index count(Index strata) { return moment(strata, 2); }
};

/// From sparse genes (one to a row, with cells as columns) to standardised residuals. No gene's
/// result depends on which other genes are in the call, and the offsets need not start at 0.
class ResidualPrimitives : public Primitives {
 public:
  virtual void fit(const DeviceSparse& genes, const FitDesign& design,
                   DeviceSpan<GeneFit> fits) = 0;

  /// A column of residuals for each gene. The padding becomes 0.
  virtual void expand(const DeviceSparse& genes, DeviceSpan<const GeneFit> fits,
                      const ResidualRows& rows, DeviceTiles<float> residuals) = 0;

  /// Fills `sums` as `SumRows` describes. Genes are expanded a few at a time, into at most
  /// `workspace_bytes` or else one tile.
  virtual void autocorrelation_sums(const DeviceSparse& genes, DeviceSpan<const GeneFit> fits,
                                    const ResidualRows& rows, const AutocorrelationDesign& design,
                                    Index workspace_bytes, DeviceMatrix<double> sums) = 0;
};

}  // namespace cellwarp
