#include "io/matrices/stored_matrix.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <numeric>

#include "core/block_stream.hpp"
#include "core/fail.hpp"
#include "core/hold_counts.hpp"
#include "core/machine.hpp"
#include "core/sparse_rows.hpp"
#include "core/stage.hpp"
#include "io/matrices/size_checks.hpp"
#include "io/matrices/value_rule.hpp"

namespace cellwarp::io {
namespace {

using Visitor = std::function<void(const CountBlock&)>;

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
  constexpr Index longest_sampled_row = Index{1} << 24;
  if (array.cols() > longest_sampled_row) {
    return std::nullopt;  // The size is not yet known to be true.
  }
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

/// The time spent waiting for a block is that of the stage `read`.
void scan_file(const Context& context, const CountShape& shape, Index max_entries,
               BlockStream::Reader read, const Visitor& visit) {
  // A small file lies in the system's cache, and decoding it early would only take cores from the
  // analysis.
  const bool is_on_disk = !has_room_for(context, shape);
  BlockStream blocks(context, shape.rows(), max_entries, is_on_disk, std::move(read));
  const auto next_block = [&] {
    const Stage stage(context, "read");
    return blocks.next();
  };
  while (const std::optional<CountBlock> block = next_block()) {
    visit(*block);
  }
}

class StoredSparse final : public StoredMatrix, public BorrowedCounts {
 public:
  StoredSparse(const Node& group, CountShape shape, Values rule)
      : place_(group.place()),
        shape_(shape),
        rule_(rule),
        values_(group.get("data")->numbers()),
        indices_(group.get("indices")->numbers()) {
    require_valid_sides(group, shape.cells, shape.features);
    shape_.entries = values_->rows();
    if (values_->cols() != 1 || indices_->cols() != 1 || indices_->rows() != shape_.entries) {
      group.fail(fmt::format("it has {} values but {} indices. The file is corrupt", shape_.entries,
                             indices_->rows()));
    }
    const NodePtr pointers = group.get("indptr");
    if (pointers->shape() != std::vector{shape.rows() + 1}) {
      group.fail(fmt::format("indptr has {} values, but the shape needs {}. The file is corrupt",
                             fmt::join(pointers->shape(), " x "), shape.rows() + 1));
    }
    offsets_ = pointers->values<Index>();
    if (offsets_.front() != 0 || offsets_.back() != shape_.entries ||
        !std::ranges::is_sorted(offsets_)) {
      group.fail(fmt::format(
          "indptr must rise from 0 to the {} stored values, but runs from {} to {}. "
          "The file is corrupt, or its 32-bit indptr overflowed; save it again with 64-bit indices",
          shape_.entries, offsets_.front(), offsets_.back()));
    }
  }

  CountShape shape() const override { return shape_; }

  void scan(const Context& context, Index max_entries, const Visitor& visit) const override {
    if (const std::optional<SparseView> matrix = in_place(context)) {
      MemoryCounts(*matrix, shape_.axis).scan(context, max_entries, visit);
      return;
    }
    const auto read = [&](Index first, Index entries, SparseMatrix& block) {
      read_rows(context, first, block_end(offsets_.data(), first, shape_.rows(), entries), block);
      if (const std::optional<StrayIndex> stray = try_canonicalize(context, block)) {
        fail_for_index(first + stray->row, stray->index);
      }
    };
    scan_file(context, shape_, max_entries, read, visit);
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
    const std::lock_guard lock(reading_);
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
  /// A scan may start inside another, which is reading ahead.
  mutable std::mutex reading_;
};

class StoredDense final : public StoredMatrix {
 public:
  StoredDense(const Node& array, Axis axis, Values rule)
      : place_(array.place()), axis_(axis), rule_(rule), values_(array.numbers()) {
    require_valid_sides(array, values_->rows(), values_->cols());
  }

  CountShape shape() const override {
    return make_shape(axis_, values_->rows(), values_->cols(), values_->rows() * values_->cols());
  }

  void scan(const Context& context, Index max_entries, const Visitor& visit) const override {
    const Index cols = values_->cols();
    Array<float> dense;
    const auto read = [&](Index first, Index entries, SparseMatrix& block) {
      const std::lock_guard lock(reading_);
      const Index rows =
          std::clamp<Index>(entries / std::max<Index>(cols, 1), 1, values_->rows() - first);
      dense.resize(rows * cols);
      values_->read(context, first, rows, dense.data());
      sparsify(context, {dense.data(), rows, cols}, block);
      check_values(context, block.values, rule_, place_);
    };
    scan_file(context, shape(), std::min(max_entries, default_block_entries(context)), read, visit);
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
  mutable std::mutex reading_;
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
