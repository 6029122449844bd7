#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp {

enum class Axis { cells, features };

struct CountShape {
  Index cells = 0;
  Index features = 0;
  /// An upper bound on the number of non-zero entries.
  Index entries = 0;
  /// What the rows of this source's blocks are.
  Axis axis = Axis::cells;

  Index rows() const { return axis == Axis::cells ? cells : features; }
  Index cols() const { return axis == Axis::cells ? features : cells; }
};

/// Consecutive cells or features. In each row the indices rise strictly, and no value is zero.
struct CountBlock {
  /// The number of the block's first row in the whole matrix.
  Index first = 0;
  SparseView matrix;
};

/// A cells x features matrix, in memory or in a file, that is consumed one block at a time.
class CountSource {
 public:
  virtual ~CountSource() = default;

  virtual CountShape shape() const = 0;

  /// Visits every row once, in order, on the calling thread. A block has at least one row, and
  /// otherwise at most `max_entries` entries. It is valid only during its visit.
  virtual void scan(const Context& context, Index max_entries,
                    const std::function<void(const CountBlock&)>& visit) const = 0;
};

/// A matrix in memory as a source. Its rows must be as CountBlock describes; see `canonicalize`.
class MemoryCounts final : public CountSource {
 public:
  /// `axis` says what the rows of `matrix` are. The caller keeps the arrays alive.
  MemoryCounts(SparseView matrix, Axis axis) : matrix_(matrix), axis_(axis) {}
  MemoryCounts(SparseMatrix&& matrix, Axis axis)
      : owned_(std::make_shared<const SparseMatrix>(std::move(matrix))),
        matrix_(*owned_),
        axis_(axis) {}

  CountShape shape() const override;
  void scan(const Context& context, Index max_entries,
            const std::function<void(const CountBlock&)>& visit) const override;

 private:
  std::shared_ptr<const SparseMatrix> owned_;
  SparseView matrix_;
  Axis axis_;
};

/// Sorts each row, adds up repeated positions and removes zeros. Throws InputError for an index
/// outside the matrix.
void canonicalize(const Context& context, SparseMatrix& matrix);

/// The same counts in blocks along `axis`. If that is not the axis of `source`, it is read once,
/// now, and held in up to half the available memory, or else in the scratch folder.
/// `source` must outlive the result.
std::unique_ptr<CountSource> orient(const Context& context, const CountSource& source, Axis axis);

/// A view of some features, which must be listed in rising order. `source` must outlive it.
std::unique_ptr<CountSource> keep_features(const CountSource& source,
                                           std::span<const Index> features);

/// The whole matrix in memory, with `axis` as its rows. Throws InputError if it exceeds the budget.
SparseMatrix load_counts(const Context& context, const CountSource& source, Axis axis);

/// One row for each of `features`, in the order given, from a single scan.
SparseMatrix select_features(const Context& context, const CountSource& source,
                             std::span<const Index> features);

/// Each cell's sum over all features.
std::vector<double> cell_sums(const Context& context, const CountSource& source);

}  // namespace cellwarp
