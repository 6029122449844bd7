#pragma once

#include <string>
#include <vector>

#include "cellwarp/formula.hpp"
#include "cellwarp/phenotypes.hpp"

// The known covariates of donors, from a table, from cell metadata or from both.

namespace cellwarp {

/// Cell metadata with one row for each level of `donors`. Reading a column that varies within a
/// donor throws InputError.
ColumnTable donor_columns(const Factor& donors, const ColumnTable& cells);

struct CovariateOptions {
  /// Such as `~ age * sex + factor(batch)`. If it is given, it alone says what the covariates are.
  /// Otherwise they are the whole table and the columns named below.
  std::string formula;
  /// Columns of the cell metadata.
  std::vector<std::string> columns;
  /// Columns of either source whose numbers name groups.
  std::vector<std::string> categorical;
};

/// The covariates of `donors`, missing where `table` lacks a donor. The rows of `from_cells`, if it
/// has any, are `donors`; a name in both sources is the table's. Reports the type taken for each.
DonorMetadata donor_covariates(const Context& context, const std::vector<std::string>& donors,
                               const DonorMetadata& table, const ColumnTable& from_cells,
                               const CovariateOptions& options);

}  // namespace cellwarp
