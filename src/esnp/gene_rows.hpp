#pragma once

#include <span>
#include <string>
#include <vector>

#include "cellwarp/esnp.hpp"

namespace cellwarp::esnp {

/// The counts of some genes, by name.
struct GeneRows {
  /// The positions, among the names asked for, of those that the matrix has.
  std::vector<Index> found;
  /// A row of cells for each of those.
  SparseMatrix counts;
  /// Each cell's sum over all genes.
  std::vector<double> depths;
};

/// Names that differ only in letter case match too. Those that match nothing are counted as
/// `kind`. Throws InputError if all do.
GeneRows read_gene_rows(const Context& context, const ExpressionData& rna,
                        std::span<const std::string> genes, const std::string& kind);

}  // namespace cellwarp::esnp
