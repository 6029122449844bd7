#include "core/sparse_rows.hpp"

#include <bit>
#include <cstdint>
#include <utility>

#include "core/fail.hpp"

namespace cellwarp {
namespace {

// These tests avoid early exits, so that they compile to vector instructions.

template <class Order>
bool is_ordered(std::span<const std::int32_t> indices, Order in_order) {
  int breaks = 0;
  for (std::size_t k = 1; k < indices.size(); ++k) {
    breaks |= in_order(indices[k - 1], indices[k]) ? 0 : -1;
  }
  return breaks == 0;
}

bool has_zero(std::span<const float> values) {
  int zeros = 0;
  for (const float value : values) {
    zeros |= value == 0 ? -1 : 0;
  }
  return zeros != 0;
}

struct RowEntries {
  std::span<std::int32_t> indices;
  std::span<float> values;

  RowEntries first(std::size_t count) const { return {indices.first(count), values.first(count)}; }
};

RowEntries without_zeros(RowEntries row) {
  std::size_t kept = 0;
  for (std::size_t k = 0; k < row.values.size(); ++k) {
    row.indices[kept] = row.indices[k];
    row.values[kept] = row.values[k];
    kept += row.values[k] != 0 ? 1 : 0;
  }
  return row.first(kept);
}

/// Sorts rows and adds their repeated positions, in the order stored.
class RowSorter {
 public:
  explicit RowSorter(Index cols) : cols_(cols) {}

  RowEntries sort(RowEntries row) {
    constexpr Index columns_scanned_per_comparison_sort_entry = 1024;
    const bool is_dense_enough =
        cols_ < columns_scanned_per_comparison_sort_entry * std::ssize(row.indices);
    return is_dense_enough ? sort_by_position(row) : sort_by_comparison(row);
  }

 private:
  RowEntries sort_by_position(RowEntries row) {
    sums_.resize(cols_);
    is_present_.resize(ceil_div(cols_, 64));
    for (std::size_t k = 0; k < row.indices.size(); ++k) {
      const auto index = static_cast<std::uint32_t>(row.indices[k]);
      sums_[index] += row.values[k];
      is_present_[index / 64] |= std::uint64_t{1} << (index % 64);
    }
    std::size_t count = 0;
    for (std::int32_t word = 0; word < std::ssize(is_present_); ++word) {
      for (auto bits = std::exchange(is_present_[word], 0); bits != 0; bits &= bits - 1, ++count) {
        row.indices[count] = word * 64 + std::countr_zero(bits);
        row.values[count] = std::exchange(sums_[row.indices[count]], 0.0F);
      }
    }
    return row.first(count);
  }

  RowEntries sort_by_comparison(RowEntries row) {
    pairs_.clear();
    for (std::size_t k = 0; k < row.indices.size(); ++k) {
      pairs_.emplace_back(row.indices[k], row.values[k]);
    }
    std::ranges::stable_sort(pairs_, {}, &Pair::first);
    std::size_t count = 0;
    for (const auto& [index, value] : pairs_) {
      if (count > 0 && row.indices[count - 1] == index) {
        row.values[count - 1] += value;
      } else {
        row.indices[count] = index;
        row.values[count++] = value;
      }
    }
    return row.first(count);
  }

  using Pair = std::pair<std::int32_t, float>;

  Index cols_;
  std::vector<float> sums_;
  std::vector<std::uint64_t> is_present_;
  std::vector<Pair> pairs_;
};

/// Returns the row's new length, or throws the index that lies outside the matrix.
Index canonicalize_row(RowEntries row, Index row_number, Index cols, RowSorter& sorter) {
  if (row.indices.empty()) {
    return 0;
  }
  bool is_sorted = is_ordered(row.indices, std::less());
  if (!is_sorted && is_ordered(row.indices, std::greater())) {  // As Cell Ranger writes them.
    std::ranges::reverse(row.indices);
    std::ranges::reverse(row.values);
    is_sorted = true;
  }
  const auto [lowest, highest] =
      is_sorted ? std::ranges::minmax_result<std::int32_t>{row.indices.front(), row.indices.back()}
                : std::ranges::minmax(row.indices);
  if (lowest < 0 || highest >= cols) {
    throw StrayIndex{row_number, lowest < 0 ? lowest : highest};
  }
  if (!is_sorted) {
    row = sorter.sort(row);
  }
  if (has_zero(row.values)) {
    row = without_zeros(row);
  }
  return std::ssize(row.indices);
}

/// Closes the gaps behind rows that have shrunk to `lengths`.
void close_gaps(SparseMatrix& matrix, const Array<Index>& lengths) {
  Index end = 0;
  for (Index i = 0; i < matrix.rows(); ++i) {
    const Index start = std::exchange(matrix.offsets[i], end);
    if (start != end) {
      std::copy_n(matrix.indices.data() + start, lengths[i], matrix.indices.data() + end);
      std::copy_n(matrix.values.data() + start, lengths[i], matrix.values.data() + end);
    }
    end += lengths[i];
  }
  matrix.offsets.back() = end;
  matrix.indices.resize(end);
  matrix.values.resize(end);
}

}  // namespace

Index default_block_entries(const Context& context) {
  constexpr Index entries_per_thread = Index{1} << 20;
  constexpr Index budget_bytes_per_entry = 128;  // A block takes a sixteenth of the budget at most.
  return std::min(entries_per_thread * context.threads(),
                  context.memory_budget() / budget_bytes_per_entry);
}

void make_room(SparseMatrix& matrix, Index entries) {
  if (std::cmp_greater(entries, matrix.indices.capacity())) {
    // With some to spare, or each slightly larger block would touch fresh memory.
    matrix.indices = Array<std::int32_t>();
    matrix.values = Array<float>();
    matrix.indices.reserve(entries + entries / 8);
    matrix.values.reserve(entries + entries / 8);
  }
  matrix.indices.resize(entries);
  matrix.values.resize(entries);
}

void shape_block(SparseMatrix& block, const Index* offsets, Index first, Index last) {
  block.offsets.resize(last - first + 1);
  for (Index i = first; i <= last; ++i) {
    block.offsets[i - first] = offsets[i] - offsets[first];
  }
  make_room(block, block.entries());
}

bool is_canonical(Workers workers, SparseView matrix) {
  std::atomic<bool> all_rows_are = true;
  const auto check_rows = [&](Index begin, Index end, int /*worker*/) {
    for (Index i = begin; i < end && all_rows_are; ++i) {
      const std::span<const std::int32_t> indices = matrix.row_indices(i);
      const bool is_inside =
          indices.empty() || (indices.front() >= 0 && indices.back() < matrix.cols);
      if (!is_inside || !is_ordered(indices, std::less()) || has_zero(matrix.row_values(i))) {
        all_rows_are = false;
      }
    }
  };
  parallel_rows(workers, matrix.offsets, matrix.rows, entries_per_task, check_rows);
  return all_rows_are;
}

std::optional<StrayIndex> try_canonicalize(Workers workers, SparseMatrix& matrix) {
  Array<Index> lengths(matrix.rows());
  std::vector<RowSorter> sorters(workers.count, RowSorter(matrix.cols));
  try {
    parallel_rows(workers, matrix.offsets.data(), matrix.rows(), entries_per_task,
                  [&](Index begin, Index end, int worker) {
                    for (Index i = begin; i < end; ++i) {
                      const Index start = matrix.offsets[i];
                      const Index length = matrix.offsets[i + 1] - start;
                      const RowEntries row{std::span(matrix.indices).subspan(start, length),
                                           std::span(matrix.values).subspan(start, length)};
                      lengths[i] = canonicalize_row(row, i, matrix.cols, sorters[worker]);
                    }
                  });
  } catch (const StrayIndex& stray) {
    return stray;
  }
  close_gaps(matrix, lengths);
  return std::nullopt;
}

void canonicalize(const Context& context, SparseMatrix& matrix) {
  if (const std::optional<StrayIndex> stray = try_canonicalize(context, matrix)) {
    fail_input("row {} of the sparse matrix has the index {}, but there are {} columns", stray->row,
               stray->index, matrix.cols);
  }
}

}  // namespace cellwarp
