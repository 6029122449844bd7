#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cellwarp/de.hpp"
#include "de/cell_totals.hpp"
#include "de/gene_fits.hpp"

namespace cellwarp::de {

/// The analysis of one set of cells: all of them, or one level of `DeOptions::by`.
struct GroupStudy {
  DeFit result;
  std::unique_ptr<GeneFits> fits;
  /// Null without `DeOptions::split`.
  std::unique_ptr<GeneFits> split_fits;
};

/// Chooses the cells, builds and checks the design of each group, and readies its models for
/// `genes` genes. A group that is too small to fit is left out with a notice.
std::vector<GroupStudy> prepare_groups(const Context& context, const Formula& formula,
                                       const CellTotals& totals, Index genes,
                                       const DeOptions& options);

}  // namespace cellwarp::de
