#include "cellwarp/counts.hpp"

#include <algorithm>
#include <numeric>

#include "core/append_rows.hpp"
#include "core/entry_store.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/sparse_rows.hpp"

namespace cellwarp {
namespace {

using Visitor = std::function<void(const CountBlock&)>;
constexpr Index entry_bytes = sizeof(std::int32_t) + sizeof(float);

class SameCounts final : public CountSource {
 public:
  explicit SameCounts(const CountSource& source) : source_(source) {}

  CountShape shape() const override { return source_.shape(); }
  void scan(const Context& context, Index max_entries, const Visitor& visit) const override {
    source_.scan(context, max_entries, visit);
  }

 private:
  const CountSource& source_;
};

class FeatureSubset final : public CountSource {
 public:
  FeatureSubset(const CountSource& source, std::span<const Index> features)
      : source_(source),
        new_numbers_(source.shape().features, dropped),
        kept_(std::ssize(features)) {
    for (std::int32_t i = 0; i < kept_; ++i) {
      const Index lowest = i == 0 ? 0 : features[i - 1] + 1;
      if (features[i] < lowest || features[i] >= std::ssize(new_numbers_)) {
        fail_input("feature number {} is repeated, out of order or outside the matrix",
                   features[i]);
      }
      new_numbers_[features[i]] = i;
    }
  }

  CountShape shape() const override {
    CountShape shape = source_.shape();
    shape.features = kept_;
    shape.entries = std::min(shape.entries, shape.cells * kept_);
    return shape;
  }

  void scan(const Context& context, Index max_entries, const Visitor& visit) const override {
    SparseMatrix kept{.cols = kept_};
    const bool rows_are_features = shape().axis == Axis::features;
    source_.scan(context, max_entries, [&](const CountBlock& block) {
      if (rows_are_features) {
        visit_kept_rows(block, visit);
      } else {
        keep_columns(context, block.matrix, kept);
        visit({block.first, kept});
      }
    });
  }

 private:
  static constexpr std::int32_t dropped = -1;

  void visit_kept_rows(const CountBlock& block, const Visitor& visit) const {
    const std::int32_t* numbers = new_numbers_.data() + block.first;
    for (Index begin = 0, end = 0; begin < block.matrix.rows; begin = end + 1) {
      end = std::find(numbers + begin, numbers + block.matrix.rows, dropped) - numbers;
      if (end > begin) {
        visit({numbers[begin], block.matrix.row_range(begin, end - begin)});
      }
    }
  }

  void keep_columns(const Context& context, const SparseView& all, SparseMatrix& kept) const {
    const std::int32_t* numbers = new_numbers_.data();
    const auto is_kept = [=](std::int32_t index) { return numbers[index] != dropped; };
    kept.offsets.assign(all.rows + 1, 0);
    parallel_rows(context, all.offsets, all.rows, entries_per_task,
                  [&](Index begin, Index end, int) {
                    for (Index i = begin; i < end; ++i) {
                      kept.offsets[i + 1] = std::ranges::count_if(all.row_indices(i), is_kept);
                    }
                  });
    std::partial_sum(kept.offsets.begin(), kept.offsets.end(), kept.offsets.begin());
    make_room(kept, kept.entries());

    parallel_rows(context, all.offsets, all.rows, entries_per_task,
                  [&](Index begin, Index end, int) {
                    // Every entry is written, and the next one overwrites it unless it is kept: no
                    // branch to miss.
                    for (Index from = all.offsets[begin], to = kept.offsets[begin];
                         to < kept.offsets[end]; ++from) {
                      const std::int32_t number = numbers[all.indices[from]];
                      kept.indices[to] = number;
                      kept.values[to] = all.values[from];
                      to += number != dropped ? 1 : 0;
                    }
                  });
  }

  const CountSource& source_;
  std::vector<std::int32_t> new_numbers_;
  Index kept_;
};

/// Copies `rows` to rows `first` onwards of `matrix`, whose offsets are already set.
void copy_rows(const SparseView& rows, SparseMatrix& matrix, Index first) {
  std::copy_n(rows.indices + rows.offsets[0], rows.entries(),
              matrix.indices.data() + matrix.offsets[first]);
  std::copy_n(rows.values + rows.offsets[0], rows.entries(),
              matrix.values.data() + matrix.offsets[first]);
}

/// Rows `begin` to `end` of a block, transposed.
EntryRun transpose_rows(const CountBlock& block, Index begin, Index end) {
  const SparseView rows = block.matrix;
  return make_run(0, rows.cols, [&](auto emit) {
    for (Index i = begin; i < end; ++i) {
      const auto col = static_cast<std::int32_t>(block.first + i);
      const Index stop = rows.offsets[i + 1];
      for (Index k = rows.offsets[i]; k < stop; ++k) {
        emit(rows.indices[k], col, rows.values[k]);
      }
    }
  });
}

/// Each thread transposes a run of rows small enough for its cache; the store joins the runs.
class Transposer {
 public:
  Transposer(const Context& context, const CountShape& shape)
      : context_(context),
        store_(std::make_unique<EntryStore>(context, other_axis(shape.axis), shape.rows(),
                                            EntryStore::Order::canonical)),
        gathered_{.cols = shape.cols()} {
    store_->extend_to(shape.cols());

    // Every run keeps an offset for each column in memory, so wide matrices need longer runs.
    constexpr Index shortest_run = Index{1} << 18;
    constexpr Index entries_per_column = 32;
    constexpr Index available_bytes_per_entry = 64;
    const Index affordable = context.memory_available() / available_bytes_per_entry;
    run_entries_ = std::max(
        shortest_run, std::min({entries_per_column * shape.cols(), affordable, Index{1} << 30}));
    runs_per_block_ = std::clamp<Index>(affordable / run_entries_, 1, 2 * context.threads());
  }

  Index block_entries() const { return runs_per_block_ * run_entries_; }

  /// Dense files and subsets come in blocks far shorter than a run, which are gathered first.
  void add(const CountBlock& block) {
    const Index long_enough = run_entries_ / 4;
    if (block.matrix.entries() >= long_enough) {
      add_gathered();
      add_runs(block);
      return;
    }
    append_rows(context_, gathered_, block.matrix);
    first_gathered_ = block.first + block.matrix.rows - gathered_.rows();
    if (gathered_.entries() >= block_entries() / 2) {
      add_gathered();
    }
  }

  std::unique_ptr<CountSource> finish() {
    add_gathered();
    return std::move(store_);
  }

 private:
  void add_gathered() {
    add_runs({first_gathered_, gathered_});
    gathered_.offsets.resize(1);
  }

  void add_runs(const CountBlock& block) {
    const SparseView& rows = block.matrix;
    std::vector<Index> bounds{0};
    for (Index left = ceil_div(rows.entries(), run_entries_); left > 0 && bounds.back() < rows.rows;
         --left) {
      const Index remaining = rows.offsets[rows.rows] - rows.offsets[bounds.back()];
      bounds.push_back(
          block_end(rows.offsets, bounds.back(), rows.rows, ceil_div(remaining, left)));
    }
    std::vector<EntryRun> runs(bounds.size() - 1);
    parallel_for(context_, std::ssize(runs),
                 [&](Index i, int) { runs[i] = transpose_rows(block, bounds[i], bounds[i + 1]); });
    for (EntryRun& run : runs) {
      store_->add(std::move(run));
    }
  }

  const Context& context_;
  std::unique_ptr<EntryStore> store_;
  Index run_entries_;
  Index runs_per_block_;
  SparseMatrix gathered_;
  Index first_gathered_ = 0;
};

Index affordable_entries(const Context& context) {
  return context.memory_available() / entry_bytes;
}

[[noreturn]] void fail_for_memory(Index entries) {
  fail_input(
      "holding these counts in memory takes up to {}, more than is left of the budget. Raise "
      "--memory",
      format_bytes(entries * entry_bytes));
}

double sum_of(std::span<const float> values) {
  // Several running sums, so that each addition need not wait for the last.
  constexpr std::size_t lanes = 8;
  double sums[lanes] = {};
  std::size_t k = 0;
  for (; k + lanes <= values.size(); k += lanes) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      sums[lane] += values[k + lane];
    }
  }
  return std::accumulate(values.begin() + static_cast<Index>(k), values.end(),
                         std::accumulate(sums, sums + lanes, 0.0));
}

/// Adds a block of features to the cells' sums. Each thread takes a range of cells.
void add_feature_rows(const Context& context, const SparseView& rows, std::vector<double>& sums) {
  const Index cells_per_task = std::max<Index>(1, ceil_div(rows.cols, context.threads()));
  parallel_ranges(context, rows.cols, cells_per_task, [&](Index begin, Index end, int) {
    for (Index i = 0; i < rows.rows; ++i) {
      const std::span<const std::int32_t> cells = rows.row_indices(i);
      const std::span<const float> values = rows.row_values(i);
      for (Index k = std::ranges::lower_bound(cells, begin) - cells.begin();
           k < std::ssize(cells) && cells[k] < end; ++k) {
        sums[cells[k]] += values[k];
      }
    }
  });
}

}  // namespace

CountShape MemoryCounts::shape() const {
  return make_shape(axis_, matrix_.rows, matrix_.cols, matrix_.entries());
}

void MemoryCounts::scan(const Context& context, Index max_entries, const Visitor& visit) const {
  for (Index first = 0, last = 0; first < matrix_.rows; first = last) {
    context.throw_if_cancelled();
    last = block_end(matrix_.offsets, first, matrix_.rows, max_entries);
    visit({first, matrix_.row_range(first, last - first)});
  }
}

std::unique_ptr<CountSource> orient(const Context& context, const CountSource& source, Axis axis) {
  if (source.shape().axis == axis) {
    return std::make_unique<SameCounts>(source);
  }
  Transposer transposer(context, source.shape());
  source.scan(context, transposer.block_entries(),
              [&](const CountBlock& block) { transposer.add(block); });
  return transposer.finish();
}

std::unique_ptr<CountSource> keep_features(const CountSource& source,
                                           std::span<const Index> features) {
  return std::make_unique<FeatureSubset>(source, features);
}

SparseMatrix load_counts(const Context& context, const CountSource& source, Axis axis) {
  const std::unique_ptr<CountSource> oriented = orient(context, source, axis);
  const CountShape shape = oriented->shape();
  // The bound on the entries may be loose, but reserved pages cost nothing until they are touched.
  const Index affordable = affordable_entries(context);
  SparseMatrix matrix{.cols = shape.cols()};
  matrix.indices.reserve(std::min(shape.entries, affordable));
  matrix.values.reserve(std::min(shape.entries, affordable));

  oriented->scan(context, default_block_entries(context), [&](const CountBlock& block) {
    if (matrix.entries() + block.matrix.entries() > affordable) {
      fail_for_memory(shape.entries);
    }
    append_rows(context, matrix, block.matrix);
  });
  return matrix;
}

SparseMatrix select_features(const Context& context, const CountSource& source,
                             std::span<const Index> features) {
  std::vector<Index> distinct(features.begin(), features.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  SparseMatrix sorted = load_counts(context, FeatureSubset(source, distinct), Axis::features);
  if (std::ranges::equal(distinct, features)) {
    return sorted;
  }

  std::vector<SparseView> rows;
  SparseMatrix selected{.cols = sorted.cols};
  for (const Index feature : features) {
    rows.push_back(
        sorted.view().row_range(std::ranges::lower_bound(distinct, feature) - distinct.begin(), 1));
    selected.offsets.push_back(selected.entries() + rows.back().entries());
  }
  if (selected.entries() > affordable_entries(context)) {
    fail_for_memory(selected.entries());
  }
  selected.indices.resize(selected.entries());
  selected.values.resize(selected.entries());
  parallel_for(context, std::ssize(rows), [&](Index i, int) { copy_rows(rows[i], selected, i); });
  return selected;
}

std::vector<double> cell_sums(const Context& context, const CountSource& source) {
  const CountShape shape = source.shape();
  std::vector<double> sums(shape.cells);
  source.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    const SparseView& rows = block.matrix;
    if (shape.axis == Axis::features) {
      add_feature_rows(context, rows, sums);
      return;
    }
    parallel_rows(context, rows.offsets, rows.rows, entries_per_task,
                  [&](Index begin, Index end, int) {
                    for (Index i = begin; i < end; ++i) {
                      sums[block.first + i] = sum_of(rows.row_values(i));
                    }
                  });
  });
  return sums;
}

}  // namespace cellwarp
