#pragma once

#include <vector>

#include "cellwarp/de.hpp"
#include "de/sampling_levels.hpp"

namespace cellwarp::de {

/// Levels x columns.
Matrix<double> group_means(const Matrix<double>& values, const Factor& factor);

std::vector<Index> group_sizes(const Factor& factor);

/// The diagonal of the inverse correlation matrix of the columns from `first` on. It is infinite
/// for a column that the others determine, and NaN for a constant one or with too few rows.
std::vector<double> variance_inflation(const Matrix<double>& values, Index first);

/// For each column but the intercept.
std::vector<ColumnDiagnosis> diagnose_columns(const Design& design, const SamplingLevels& levels);

}  // namespace cellwarp::de
