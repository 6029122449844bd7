#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "cellwarp/counts.hpp"
#include "core/file.hpp"

namespace cellwarp {

/// Fewer than 2^32 entries of a matrix, grouped by row.
struct EntryRun {
  struct Entry {
    std::int32_t col;
    float value;
  };

  Index first_row = 0;
  /// Row `first_row + i` holds the entries `offsets[i]` to `offsets[i + 1]`.
  Array<std::uint32_t> offsets = {0};
  Array<Entry> entries;

  Index end_row() const { return first_row + std::ssize(offsets) - 1; }
};

/// Groups entries that lie in rows `first_row` to `end_row` by a counting sort. `for_each(emit)`
/// must call `emit(row, col, value)` for each of them; it is run twice.
template <class ForEach>
EntryRun make_run(Index first_row, Index end_row, const ForEach& for_each) {
  EntryRun run{first_row, Array<std::uint32_t>(end_row - first_row + 1, 0)};
  std::uint32_t* cursors = run.offsets.data() + 1;
  for_each([=](Index row, std::int32_t, float) { ++cursors[row - first_row]; });

  std::uint32_t total = 0;
  for (Index i = 0; i < end_row - first_row; ++i) {
    total += std::exchange(cursors[i], total);
  }
  run.entries.resize(total);
  // Each cursor moves from the start of its row to the end, where the next row's offset belongs.
  EntryRun::Entry* entries = run.entries.data();
  for_each([=](Index row, std::int32_t col, float value) {
    entries[cursors[row - first_row]++] = {col, value};
  });
  return run;
}

/// Takes the entries of a matrix in any order, in runs, and serves them as blocks of rows. If they
/// outgrow their share of the available memory, they all go to a scratch file.
class EntryStore final : public CountSource {
 public:
  enum class Order {
    /// The runs, in the order added, give each row rising columns and no zeros.
    canonical,
    arbitrary,
  };

  EntryStore(const Context& context, Axis axis, Index cols, Order order, double memory_share = 0.5);

  /// The matrix grows to hold the run's rows.
  void add(EntryRun run);
  void extend_to(Index rows);

  /// The number of entries added to each row.
  std::span<const Index> row_lengths() const { return row_lengths_; }

  CountShape shape() const override;
  void scan(const Context& context, Index max_entries,
            const std::function<void(const CountBlock&)>& visit) const override;

 private:
  struct StoredRun {
    EntryRun run;
    /// Where the entries are in the scratch file, if they are not in `run`.
    std::optional<Index> file_position;
  };
  struct Slice;

  void spill(StoredRun& stored);
  std::vector<Slice> load_slices(const Context& context, Index first, Index last,
                                 Array<EntryRun::Entry>& staging) const;

  Axis axis_;
  Index cols_;
  Order order_;
  Index memory_left_;
  std::string scratch_folder_;
  std::vector<Index> row_lengths_;
  Index entries_ = 0;
  std::vector<StoredRun> runs_;
  std::optional<File> file_;
  Index file_bytes_ = 0;
};

}  // namespace cellwarp
