#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cellwarp/counts.hpp"
#include "graph/binary_matrix.hpp"

namespace cellwarp::walking {

/// Which peaks are open in each cell, in blocks of `band_width` cells. The blocks stay in memory
/// if they fit, and are otherwise read again for each use.
class OpenPeaks {
 public:
  using CountVisitor = std::function<void(const CountBlock&)>;
  using BlockVisitor = std::function<void(Index first_cell, const graph::BinaryMatrix&)>;

  /// Reads the counts once, and shows them to `also_visit` on the way. `reserved_bytes` of the
  /// budget are left for later work. `context` and `counts` must outlive this.
  OpenPeaks(const Context& context, const CountSource& counts, Index reserved_bytes,
            const CountVisitor& also_visit = {});

  Index cells() const { return std::ssize(depths_); }
  Index peaks() const { return sample_.cols; }
  /// The number of open peaks in each cell.
  const std::vector<std::int32_t>& depths() const { return depths_; }
  /// Whether each of `cells` cells has an open peak. Those beyond the matrix have none.
  std::vector<bool> has_any(Index cells) const;
  /// What all the blocks take, in either orientation.
  Index bytes() const { return bytes_; }
  bool is_resident() const { return is_resident_; }

  void for_each_block(const BlockVisitor& visit) const;

  /// All the blocks at once. Throws InputError if they do not fit.
  graph::DeviceSetsInput to_device() const;

  /// The mean Jaccard similarity of two cells, from a sample.
  double mean_similarity() const;

 private:
  void scan(const CountVisitor& visit_counts,
            const std::function<void(Index, graph::BinaryMatrix&&)>& visit_block) const;
  void record(const CountBlock& block);

  const Context& context_;
  std::unique_ptr<CountSource> by_cell_;
  Index bytes_ = 0;
  bool is_resident_ = false;
  std::vector<graph::BinaryMatrix> blocks_;
  std::vector<std::int32_t> depths_;
  SparseMatrix sample_;
};

}  // namespace cellwarp::walking
