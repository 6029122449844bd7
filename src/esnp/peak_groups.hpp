#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cellwarp/esnp.hpp"

namespace cellwarp::esnp {

using Cells = std::vector<std::int32_t>;

/// One gene's peaks, with the cells in which each alone is open, and those in which none is.
struct CellGroups {
  std::vector<PeakGroup> peaks;
  std::vector<Cells> cells;
  Cells reference;
};

/// The genes that have eSNPs in two or more peaks, and the cells in which those peaks are open.
class PeakGroups {
 public:
  /// Only the cells that `takes_part` enter a group.
  PeakGroups(const Context& context, std::span<const Region> regions, const AccessibilityData& atac,
             std::vector<bool> takes_part);

  Index genes() const { return std::ssize(peaks_of_gene_); }
  const std::string& gene(Index position) const { return peaks_of_gene_[position].front().gene; }
  CellGroups of_gene(Index position) const;

 private:
  std::vector<bool> takes_part_;
  std::vector<std::vector<PeakGroup>> peaks_of_gene_;
  /// The peaks in use, in rising order, and a row of open cells for each.
  std::vector<Index> peaks_;
  SparseMatrix open_cells_;
};

}  // namespace cellwarp::esnp
