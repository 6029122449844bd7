#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cellwarp/de.hpp"

namespace cellwarp::de {

/// A grouping of cells, and the column or columns that it comes from.
struct Grouping {
  std::string name;
  Factor factor;

  Index levels() const { return std::ssize(factor.levels); }
};

/// All cells as one level.
Factor single_level(Index rows);

bool is_constant_within(const Matrix<double>& values, Index column, const Factor& factor);

/// A column with at most this many values in each group may be a label, such as a cell type.
constexpr Index few_labels = 12;

/// `groups` split by the values of a column, if that leaves many cells in each part. It then labels
/// batches of cells, and is no measurement of each cell.
std::optional<Factor> split_by_label(const Factor& groups, const Matrix<double>& values,
                                     Index column);

/// How the cells were sampled, as far as the metadata show.
struct SamplingLevels {
  /// The combinations of all random terms' groups.
  Factor modelled;
  Grouping samples;
  /// Whether a column names the samples, so that they were not merely inferred.
  bool samples_are_named = false;
  /// Absent unless some individual gave several samples.
  std::optional<Grouping> individuals;
  bool individuals_are_named = false;
  /// A sample's name is used in more than one individual.
  bool sample_names_recur = false;
};

/// Takes the columns that the options name, else those with a usual name such as `sample` and
/// `donor`. Else the samples are the modelled groups, split by each column that labels cells.
/// `table` has the rows of the design.
SamplingLevels find_sampling_levels(const Design& design, const ColumnTable& table,
                                    const DeOptions& options);

}  // namespace cellwarp::de
