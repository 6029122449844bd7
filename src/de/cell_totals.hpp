#pragma once

#include <span>
#include <string>
#include <vector>

#include "cellwarp/de.hpp"

namespace cellwarp::de {

/// The metadata, with what a fit needs from the counts themselves.
struct CellTotals {
  /// With `cngeneson` (not yet standardised) and `pc_mito`, if the formula needs them computed.
  ColumnTable table;
  bool computes_cngeneson = false;
  /// Empty if the model has no use for them. NaN is missing.
  std::vector<double> library_sizes;

  /// The table's `rows`, with a computed `cngeneson` standardised over them.
  ColumnTable select(const std::vector<Index>& rows) const;
};

/// Scans the counts at most once.
CellTotals find_cell_totals(const Context& context, const CountSource& counts,
                            std::span<const std::string> gene_symbols, const ColumnTable& cells,
                            const Formula& formula, const DeOptions& options);

}  // namespace cellwarp::de
