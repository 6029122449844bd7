#include "core/entry_store.hpp"

#include <algorithm>
#include <numeric>

#include "core/block_stream.hpp"
#include "core/machine.hpp"
#include "core/sparse_rows.hpp"

namespace cellwarp {
namespace {

using Entry = EntryRun::Entry;
constexpr Index entry_bytes = sizeof(Entry);

/// Where `row` starts among the entries of `run`, for a row inside or outside it.
Index offset_of(const EntryRun& run, Index row) {
  return run.offsets[std::clamp(row, run.first_row, run.end_row()) - run.first_row];
}

/// Many stores may be alive, one for each library of a study. Each takes its share of what the
/// others left, but together they leave the analysis room to work.
Index memory_allowance(const Context& context, double share) {
  const Index reserve = std::min(context.memory_budget() / 3, Index{2} << 30);
  const Index available = context.memory_available();
  return std::min(static_cast<Index>(static_cast<double>(available) * share), available - reserve);
}

}  // namespace

/// The part of a run that is in memory.
struct EntryStore::Slice {
  const StoredRun* stored;
  Index first_entry;
  Index entry_count;
  const Entry* entries = nullptr;

  /// Appends the slice's share of rows `first` to `last` to `block`, at each row's cursor.
  void copy_rows(Index first, Index last, Index* cursors, SparseMatrix& block) const {
    const EntryRun& run = stored->run;
    for (Index row = std::max(first, run.first_row); row < std::min(last, run.end_row()); ++row) {
      const Index start = run.offsets[row - run.first_row];
      const Index count = run.offsets[row - run.first_row + 1] - start;
      const Entry* __restrict source = entries + (start - first_entry);
      std::int32_t* __restrict indices = block.indices.data() + cursors[row - first];
      float* __restrict values = block.values.data() + cursors[row - first];
      for (Index k = 0; k < count; ++k) {
        indices[k] = source[k].col;
        values[k] = source[k].value;
      }
      cursors[row - first] += count;
    }
  }
};

EntryStore::EntryStore(const Context& context, Axis axis, Index cols, Order order,
                       double memory_share)
    : axis_(axis),
      cols_(cols),
      order_(order),
      memory_left_(memory_allowance(context, memory_share)),
      scratch_folder_(context.scratch()) {}

void EntryStore::extend_to(Index rows) {
  row_lengths_.resize(std::max(rows, std::ssize(row_lengths_)));
}

void EntryStore::add(EntryRun run) {
  extend_to(run.end_row());
  for (Index i = 0; i < run.end_row() - run.first_row; ++i) {
    row_lengths_[run.first_row + i] += run.offsets[i + 1] - run.offsets[i];
  }
  entries_ += std::ssize(run.entries);

  const Index bytes = std::ssize(run.entries) * entry_bytes;
  memory_left_ -= bytes + static_cast<Index>(std::span(run.offsets).size_bytes());
  runs_.push_back({std::move(run), std::nullopt});
  if (file_) {
    spill(runs_.back());
  } else if (memory_left_ < 0) {
    // Every scan now reads the file anyway, so the memory serves the analysis better.
    file_ = File::temporary(scratch_folder_);
    for (StoredRun& stored : runs_) {
      spill(stored);
    }
    return_freed_memory();
  }
}

void EntryStore::spill(StoredRun& stored) {
  const Index bytes = std::ssize(stored.run.entries) * entry_bytes;
  file_->write_at(file_bytes_, stored.run.entries.data(), bytes);
  stored.run.entries = Array<Entry>();
  stored.file_position = file_bytes_;
  file_bytes_ += bytes;
}

CountShape EntryStore::shape() const {
  return make_shape(axis_, std::ssize(row_lengths_), cols_, entries_);
}

std::vector<EntryStore::Slice> EntryStore::load_slices(const Context& context, Index first,
                                                       Index last, Array<Entry>& staging) const {
  std::vector<Slice> slices;
  std::vector<Index> staged_at{0};
  for (const StoredRun& stored : runs_) {
    const Index start = offset_of(stored.run, first);
    const Index count = offset_of(stored.run, last) - start;
    if (count == 0) {
      continue;
    }
    slices.push_back({&stored, start, count});
    staged_at.push_back(staged_at.back() + (stored.file_position ? count : 0));
  }
  staging.clear();
  staging.resize(staged_at.back());
  parallel_for(context, std::ssize(slices), [&](Index i, int) {
    Slice& slice = slices[i];
    if (const std::optional<Index> position = slice.stored->file_position) {
      file_->read_at(*position + slice.first_entry * entry_bytes, &staging[staged_at[i]],
                     slice.entry_count * entry_bytes);
      slice.entries = &staging[staged_at[i]];
    } else {
      slice.entries = &slice.stored->run.entries[slice.first_entry];
    }
  });
  return slices;
}

void EntryStore::scan(const Context& context, Index max_entries,
                      const std::function<void(const CountBlock&)>& visit) const {
  const Index rows = std::ssize(row_lengths_);
  std::vector<Index> offsets(rows + 1);
  std::partial_sum(row_lengths_.begin(), row_lengths_.end(), offsets.begin() + 1);

  // The scratch file is read a window of rows at a time, to keep its reads long.
  constexpr Index longest_window = Index{1} << 25;
  const Index window_entries =
      file_ ? std::min(longest_window, context.memory_available() / 8 / entry_bytes) : entries_;
  Array<Entry> staging;
  std::vector<Slice> slices;
  Index window_end = 0;

  const auto assemble = [&](Index first, Index entries, SparseMatrix& block) {
    if (first == window_end) {
      window_end = block_end(offsets.data(), first, rows, window_entries);
      slices = load_slices(context, first, window_end, staging);
    }
    block.cols = cols_;
    shape_block(block, offsets.data(), first,
                block_end(offsets.data(), first, window_end, entries));
    parallel_rows(context, block.offsets.data(), block.rows(), entries_per_task,
                  [&](Index begin, Index end, int) {
                    std::vector<Index> cursors(block.offsets.begin() + begin,
                                               block.offsets.begin() + end);
                    for (const Slice& slice : slices) {
                      slice.copy_rows(first + begin, first + end, cursors.data(), block);
                    }
                  });
    if (order_ == Order::arbitrary) {
      canonicalize(context, block);
    }
  };
  BlockStream blocks(context, rows, max_entries, file_.has_value(), assemble);
  while (const std::optional<CountBlock> block = blocks.next()) {
    visit(*block);
  }
}

}  // namespace cellwarp
