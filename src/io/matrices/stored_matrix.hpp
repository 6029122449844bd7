#pragma once

#include <memory>
#include <optional>

#include "cellwarp/dataset.hpp"
#include "io/arrays/node.hpp"

namespace cellwarp::io {

/// The most cells or features that a matrix may have.
constexpr Index max_matrix_side = (Index{1} << 31) - 1;

/// A sparse or dense matrix in a hierarchical file, read a block at a time. A scan throws
/// InputError at the first value that breaks the rule it was opened with.
class StoredMatrix : public CountSource {
 public:
  /// Looks at a few thousand values from all over the matrix for one that breaks the rule.
  virtual std::optional<float> sample_forbidden(const Context& context) const = 0;

  /// The whole matrix by its stored rows, with zeros, repeats and order as they are.
  virtual SparseMatrix load_verbatim(const Context& context) const = 0;

  /// The number of stored entries in each row, where the file says.
  virtual std::vector<Index> row_lengths() const { return {}; }
};

/// A group with `data`, `indices` and `indptr`. `shape.entries` is ignored.
std::unique_ptr<StoredMatrix> open_sparse(const Node& group, CountShape shape, Values rule);

/// `axis` says what the array's rows are.
std::unique_ptr<StoredMatrix> open_dense(const Node& array, Axis axis, Values rule);

/// Replaces `sparse` by the values of `dense` that are not zero.
void sparsify(Workers workers, MatrixView<const float> dense, SparseMatrix& sparse);

}  // namespace cellwarp::io
