#pragma once

#include <span>
#include <string>

namespace cellwarp {

/// What a gene's values would look like without any structure among the cells. A model gives a mean
/// and a variance for each cell, and Hotspot's statistics use the standardised residuals.
enum class NullModel {
  /// Depth-adjusted negative binomial: the mean is proportional to depth.
  danb,
  /// Detected or not, with log odds linear in log depth. For very sparse counts.
  bernoulli,
  /// The mean is linear in depth and the variance constant. For normalised values.
  normal,
  /// The values are used as they are; they should be standardised.
  none,
};

/// A null model and the cells that it is fitted to. The caller keeps the spans alive.
struct CellModel {
  NullModel model = NullModel::danb;
  /// One value for each cell, usually `cell_sums` of the counts. Model `none` may leave it empty.
  std::span<const double> depth;
  /// Lets danb and bernoulli take estimated counts. Otherwise a fraction is an error, because it
  /// usually means that the values were normalised.
  bool allow_fractions = false;
  /// Optional, for error messages.
  std::span<const std::string> cell_names;
};

/// Throws InputError, naming a cell, if a depth does not suit the model. Every step does this too.
void check_depth(const CellModel& model);

}  // namespace cellwarp
