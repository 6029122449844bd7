#include "io/matrices/stored_matrix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/hold_counts.hpp"
#include "core/machine.hpp"
#include "core/sparse_rows.hpp"
#include "core/stage.hpp"
#include "io/matrices/value_rule.hpp"

namespace cellwarp::io {
namespace {

using Visitor = std::function<void(const CountBlock&)>;

void check_sides(const Node& node, Index rows, Index cols) {
  if (std::min(rows, cols) < 0 || std::max(rows, cols) > max_matrix_side) {
    node.fail(fmt::format("the shape {} x {} is beyond the limit of {} a side", rows, cols,
                          max_matrix_side));
  }
}

void check_values(Workers workers, std::span<const float> values, Values rule,
                  std::string_view place) {
  parallel_ranges(workers, std::ssize(values), entries_per_task, [&](Index begin, Index end, int) {
    require_allowed(values.subspan(begin, end - begin), rule, place);
  });
}

void check_fits(const Context& context, Index entries, std::string_view place) {
  const Index bytes = entries * Index{sizeof(std::int32_t) + sizeof(float)};
  if (bytes > context.memory_available()) {
    fail_input("{} takes {} of memory, more than is left of the budget. Raise --memory", place,
               format_bytes(bytes));
  }
}

std::optional<float> sample_array(const Context& context, const NumericArray& array, Values rule) {
  constexpr Index windows = 3;
  constexpr Index values_per_window = 4096;
  const Index rows =
      std::min(array.rows(), ceil_div(values_per_window, std::max<Index>(array.cols(), 1)));
  // In a matrix, each further window would decode a whole band of chunks.
  const Index sampled_windows = array.cols() == 1 && array.rows() > rows ? windows : 1;
  Array<float> values(rows * array.cols());
  for (Index window = sampled_windows - 1; window >= 0; --window) {
    array.read(context, (array.rows() - rows) / windows * window, rows, values.data());
    if (const std::optional<float> value = find_forbidden(values, rule)) {
      return value;
    }
  }
  return std::nullopt;
}

class StoredSparse final : public StoredMatrix, public BorrowedCounts {
 public:
  StoredSparse(const Node& group, CountShape shape, Values rule)
      : place_(group.place()),
        shape_(shape),
        rule_(rule),
        values_(group.get("data")->numbers()),
        indices_(group.get("indices")->numbers()),
        offsets_(group.get("indptr")->values<Index>()) {
    check_sides(group, shape.cells, shape.features);
    shape_.entries = values_->rows();
    if (values_->cols() != 1 || indices_->cols() != 1 || indices_->rows() != shape_.entries) {
      group.fail(fmt::format("it has {} values but {} indices. The file is corrupt", shape_.entries,
                             indices_->rows()));
    }
    if (std::ssize(offsets_) != shape.rows() + 1) {
      group.fail(fmt::format("indptr has {} values, but the shape needs {}. The file is corrupt",
                             offsets_.size(), shape.rows() + 1));
    }
    if (offsets_.front() != 0 || offsets_.back() != shape_.entries ||
        !std::ranges::is_sorted(offsets_)) {
      group.fail(
          fmt::format("indptr must rise from 0 to the {} stored values, but runs from {} to {}. "
                      "The file is corrupt, "
                      "or its 32-bit indptr overflowed; save it again with 64-bit indices",
                      shape_.entries, offsets_.front(), offsets_.back()));
    }
  }

  CountShape shape() const override { return shape_; }

  void scan(const Context& context, Index max_entries, const Visitor& visit) const override {
    if (const std::optional<SparseView> matrix = in_place(context)) {
      MemoryCounts(*matrix, shape_.axis).scan(context, max_entries, visit);
      return;
    }
    SparseMatrix block;
    for (Index first = 0, last = 0; first < shape_.rows(); first = last) {
      last = block_end(offsets_.data(), first, shape_.rows(), max_entries);
      {
        const Stage stage(context, "read");
        read_rows(context, first, last, block);
        if (const std::optional<StrayIndex> stray = try_canonicalize(context, block)) {
          fail_for_index(first + stray->row, stray->index);
        }
      }
      visit({first, block});
    }
  }

  std::optional<float> sample_forbidden(const Context& context) const override {
    return sample_array(context, *values_, rule_);
  }

  SparseMatrix load_verbatim(const Context& context) const override {
    check_fits(context, shape_.entries, place_);
    SparseMatrix matrix;
    read_rows(context, 0, shape_.rows(), matrix);
    for (Index i = 0; i < matrix.rows(); ++i) {
      for (const std::int32_t index : matrix.view().row_indices(i)) {
        if (index < 0 || index >= matrix.cols) {
          fail_for_index(i, index);
        }
      }
    }
    return matrix;
  }

  std::vector<Index> row_lengths() const override {
    std::vector<Index> lengths(shape_.rows());
    std::ranges::transform(std::span(offsets_).subspan(1), offsets_, lengths.begin(), std::minus());
    return lengths;
  }

  /// Arrays in memory that already have the form of blocks are checked once, and never copied.
  std::optional<SparseView> in_place(const Context& context) const override {
    const SparseView matrix{
        shape_.rows(), shape_.cols(), offsets_.data(),
        static_cast<const std::int32_t*>(indices_->in_memory(NumberType::int32)),
        static_cast<const float*>(values_->in_memory(NumberType::float32))};
    if (matrix.indices == nullptr || matrix.values == nullptr) {
      return std::nullopt;
    }
    if (!is_canonical_) {
      const Stage stage(context, "read");
      check_values(context, {matrix.values, matrix.values + shape_.entries}, rule_, place_);
      is_canonical_ = is_canonical(context, matrix);
    }
    return *is_canonical_ ? std::optional(matrix) : std::nullopt;
  }

 private:
  void read_rows(const Context& context, Index first, Index last, SparseMatrix& block) const {
    block.cols = shape_.cols();
    shape_block(block, offsets_.data(), first, last);
    values_->read(context, offsets_[first], block.entries(), block.values.data());
    check_values(context, block.values, rule_, place_);
    indices_->read(context, offsets_[first], block.entries(), block.indices.data());
  }

  [[noreturn]] void fail_for_index(Index row, Index index) const {
    fail_input("{}: stored row {} has the index {}, outside 0 to {}. The file is corrupt", place_,
               row, index, shape_.cols() - 1);
  }

  std::string place_;
  CountShape shape_;
  Values rule_;
  std::unique_ptr<NumericArray> values_;
  std::unique_ptr<NumericArray> indices_;
  std::vector<Index> offsets_;
  mutable std::optional<bool> is_canonical_;
};

class StoredDense final : public StoredMatrix {
 public:
  StoredDense(const Node& array, Axis axis, Values rule)
      : place_(array.place()), axis_(axis), rule_(rule), values_(array.numbers()) {
    check_sides(array, values_->rows(), values_->cols());
  }

  CountShape shape() const override {
    return make_shape(axis_, values_->rows(), values_->cols(), values_->rows() * values_->cols());
  }

  void scan(const Context& context, Index max_entries, const Visitor& visit) const override {
    const Index cols = values_->cols();
    const Index step = std::max<Index>(
        1, std::min(max_entries, default_block_entries(context)) / std::max<Index>(cols, 1));
    Array<float> dense;
    SparseMatrix block;
    for (Index first = 0; first < values_->rows(); first += step) {
      {
        const Stage stage(context, "read");
        const Index rows = std::min(step, values_->rows() - first);
        dense.resize(rows * cols);
        values_->read(context, first, rows, dense.data());
        sparsify(context, {dense.data(), rows, cols}, block);
        check_values(context, block.values, rule_, place_);
      }
      visit({first, block});
    }
  }

  std::optional<float> sample_forbidden(const Context& context) const override {
    return sample_array(context, *values_, rule_);
  }

  SparseMatrix load_verbatim(const Context& context) const override {
    check_fits(context, shape().entries, place_);
    SparseMatrix matrix{.cols = values_->cols()};
    matrix.values.resize(shape().entries);
    values_->read(context, 0, values_->rows(), matrix.values.data());
    check_values(context, matrix.values, rule_, place_);
    matrix.indices.resize(shape().entries);
    for (Index i = 0; i < values_->rows(); ++i) {
      std::iota(matrix.indices.begin() + i * matrix.cols,
                matrix.indices.begin() + (i + 1) * matrix.cols, 0);
      matrix.offsets.push_back((i + 1) * matrix.cols);
    }
    return matrix;
  }

 private:
  std::string place_;
  Axis axis_;
  Values rule_;
  std::unique_ptr<NumericArray> values_;
};

}  // namespace

std::unique_ptr<StoredMatrix> open_sparse(const Node& group, CountShape shape, Values rule) {
  return std::make_unique<StoredSparse>(group, shape, rule);
}

std::unique_ptr<StoredMatrix> open_dense(const Node& array, Axis axis, Values rule) {
  return std::make_unique<StoredDense>(array, axis, rule);
}

void sparsify(Workers workers, MatrixView<const float> dense, SparseMatrix& sparse) {
  const Index rows_per_task = ceil_div(entries_per_task, std::max<Index>(dense.cols, 1));
  sparse.cols = dense.cols;
  sparse.offsets.assign(dense.rows + 1, 0);
  parallel_ranges(workers, dense.rows, rows_per_task, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      sparse.offsets[i + 1] = dense.cols - std::ranges::count(dense.row(i), 0.0F);
    }
  });
  std::partial_sum(sparse.offsets.begin(), sparse.offsets.end(), sparse.offsets.begin());
  make_room(sparse, sparse.entries());

  parallel_ranges(workers, dense.rows, rows_per_task, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      // Every value is written, and the next one overwrites it if it was zero: no branch to miss.
      const float* row = dense.row(i).data();
      const Index stop = sparse.offsets[i + 1];
      std::int32_t col = 0;
      for (Index to = sparse.offsets[i]; to < stop; ++col) {
        sparse.indices[to] = col;
        sparse.values[to] = row[col];
        to += row[col] != 0 ? 1 : 0;
      }
    }
  });
}

}  // namespace cellwarp::io
