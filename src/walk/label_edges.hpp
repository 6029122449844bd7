#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cellwarp/walk.hpp"
#include "walk/marker_weights.hpp"

namespace cellwarp::walking {

/// The most entries to ask of a source at once. They are still in cache for each use.
inline constexpr Index block_entries = Index{1} << 19;

/// The part of one cell's counts that lies in one peak.
struct PeakShare {
  std::int32_t cell;
  float share;
};

/// Weighted sums of each cell's counts, as shares of its total.
class WeightedShares {
 public:
  /// `weights` is features x columns, and must outlive this.
  WeightedShares(const Context& context, SparseView weights, Index cells);

  /// Also records the cells that have a count in this feature, if it has a weight.
  void watch(Index feature);

  /// `cells` gives the cell of each row of the source, as in `GeneMatrix`.
  void add(const CountBlock& block, std::span<const Index> cells = {});

  Matrix<float> take_shares() { return std::move(shares_); }
  /// For each feature, the cells that were recorded for it, in order.
  std::vector<std::vector<PeakShare>> take_watched() { return std::move(watched_); }

 private:
  enum class Use : std::uint8_t { none, weighted, watched };
  using Sightings = std::vector<std::pair<std::int32_t, PeakShare>>;

  void add_cell(Index cell, std::span<const std::int32_t> features, std::span<const float> counts,
                std::vector<std::int32_t>& hits, Sightings& sightings);

  const Context& context_;
  SparseView weights_;
  std::vector<Use> uses_;
  Matrix<float> shares_;
  std::vector<std::vector<PeakShare>> watched_;
};

/// Cells x labels from the gene matrix: shares of activity, or weighted means of scaled expression.
/// Sets `has_counts` for the cells that have any.
Matrix<float> gene_matrix_shares(const Context& context, const GeneMatrix& matrix,
                                 SparseView weights, std::vector<bool>& has_counts);

/// Gives the cells outside a label's set a share that no change can lift above 0.
void exclude_foreign_cells(const WalkData& data, const MarkerWeights& markers,
                           Matrix<float>& shares);

/// The columns that have an edge, which is a positive share, to some cell.
std::vector<Index> columns_with_edges(const Matrix<float>& shares);

/// The given columns, raised to 0 where negative, each times its weight.
Matrix<float> to_edges(const Context& context, const Matrix<float>& shares,
                       std::span<const Index> columns, std::span<const double> weights);

}  // namespace cellwarp::walking
