#pragma once

#include <cstdint>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"

// Sums over cells for regressions that share one design among all genes.
//
// Cells are sorted into units, such as samples. Within a unit, a gene's linear predictor is a
// combination of a few local columns x_0 = 1, x_1, ..., so the likelihood and its derivatives are
// sums against products of those columns.

namespace cellwarp {

/// The position of x_j x_k, for j <= k, among the products of `dimensions` columns.
CELLWARP_HOST_DEVICE constexpr Index pair_position(Index j, Index k, Index dimensions) {
  return j * dimensions - j * (j + 1) / 2 + k;
}

CELLWARP_HOST_DEVICE constexpr Index pair_count(Index dimensions) {
  return dimensions * (dimensions + 1) / 2;
}

/// What is summed over cells. With the predictor t, s = 1 / (1 + exp(-t)), a count k and a size
/// phi, a cell's log-likelihood is k log(s) + phi log(1 - s), up to a constant.
enum Channel : int {
  /// That log-likelihood, and its first derivative in t.
  value_channel,
  score_channel,
  /// Minus its second and third derivatives.
  weight_channel,
  skew_channel,
  /// -log(1 - s), s and s (1 - s): what the derivatives in phi need.
  softplus_channel,
  share_channel,
  spread_channel,
};
constexpr int logistic_channels = 4;
constexpr int count_channels = 7;

struct UnitTable {
  /// Units are padded to a multiple of this many cells.
  static constexpr Index granule = 32;

  /// Unit u holds the positions `unit_starts[u]` to `unit_starts[u + 1]`.
  DeviceSpan<const Index> unit_starts;
  Index dimensions = 0;
  /// Products x positions, and all 0 in the padding. The pairs come first, in the order of
  /// `pair_position`, so that the first rows are the local columns themselves.
  DeviceMatrix<const float> products;
  /// Added to the predictor at each position; may be empty.
  DeviceSpan<const float> offsets;
  /// Each channel is summed against this many of the first products.
  int widths[count_channels] = {};

  CELLWARP_HOST_DEVICE Index units() const { return unit_starts.size() - 1; }
  /// The number of sums that the channels before this one have.
  CELLWARP_HOST_DEVICE Index channel_start(int channel) const {
    Index start = 0;
    for (int earlier = 0; earlier < channel; ++earlier) {
      start += widths[earlier];
    }
    return start;
  }
};

/// Counts hold one row for each gene and unit, gene by gene, and their indices are positions.
struct CountRequests {
  DeviceSparse counts;
  /// The gene and the size phi of each request.
  DeviceSpan<const std::int32_t> genes;
  DeviceSpan<const float> sizes;
};

/// A request is one row of `coefficients` and of `sums`, which hold their values unit by unit.
/// Terms are float32, and are added in float64 across fixed tiles of cells.
class LikelihoodPrimitives : public Primitives {
 public:
  /// The first four channels with k = 0 and phi = 1: all of a logistic likelihood but its linear
  /// term, which does not change from pass to pass.
  virtual void logistic_sums(const UnitTable& cells, DeviceMatrix<const float> coefficients,
                             DeviceMatrix<double> sums) = 0;

  /// All channels, for a negative binomial whose mean is phi exp(t).
  virtual void count_sums(const UnitTable& cells, const CountRequests& requests,
                          DeviceMatrix<const float> coefficients, DeviceMatrix<double> sums) = 0;

  /// How many genes at a time keep the device busy.
  virtual Index preferred_batch() const = 0;
};

}  // namespace cellwarp
