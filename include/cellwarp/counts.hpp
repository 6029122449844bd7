#pragma once

#include <functional>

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

}  // namespace cellwarp
