#pragma once

// Counts as the residual primitives want them: one gene to a row, many genes at a time.

#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "backend/device_view.hpp"
#include "cellwarp/counts.hpp"

namespace cellwarp::hotspot {

struct BatchSizes {
  /// A batch has a multiple of this many genes, except the last.
  Index genes = 1;
  /// What to ask the source for.
  Index block_entries = 0;
  /// Genes that are being copied into a batch go out early rather than exceed this.
  Index max_copied_entries = std::numeric_limits<Index>::max();
};

/// Visits the rows of `genes` from `first` onward. Whatever sizes the source's blocks have, the
/// batches fill whole tiles; only the genes at the ends of blocks are copied for that.
void scan_batches(const Context& context, const CountSource& genes, Index first,
                  const BatchSizes& sizes, const std::function<void(const CountBlock&)>& visit);

/// The same batches on the device, up to the gene `end`. Resident genes come as one batch.
void scan_on_device(const Context& context, const CountSource& genes, Index first, Index end,
                    const BatchSizes& sizes,
                    const std::function<void(Index first, const DeviceSparse&)>& visit);

/// Some genes of a matrix, in rising order, as the rows of a source. Unless the matrix is in the
/// host's memory by gene they are copied, so that a scan of them does not read all the others.
class GeneSubset {
 public:
  /// `genes` may have any order, and repeats. `counts` must outlive the subset.
  GeneSubset(const Context& context, const CountSource& counts, std::span<const Index> genes);

  const CountSource& source() const { return *rows_; }
  Index size() const { return std::ssize(genes_); }
  /// The row of each of `genes`, which must be in the subset.
  std::vector<Index> rows_of(std::span<const Index> genes) const;

 private:
  std::vector<Index> genes_;
  std::unique_ptr<CountSource> rows_;
};

}  // namespace cellwarp::hotspot
