#pragma once

#include <array>
#include <exception>
#include <functional>
#include <optional>
#include <semaphore>
#include <thread>

#include "cellwarp/counts.hpp"

namespace cellwarp {

/// The blocks of one scan. With several threads, those that come from disk are read one block
/// ahead, so that the disk and the analysis work at the same time.
class BlockStream {
 public:
  /// Puts the rows from `first` into `block`: at least one, and otherwise at most `max_entries`.
  using Reader = std::function<void(Index first, Index max_entries, SparseMatrix& block)>;

  /// `read` may run on another thread, one call at a time, so it must not open a Stage.
  BlockStream(const Context& context, Index rows, Index max_entries, bool is_on_disk, Reader read);
  ~BlockStream();
  BlockStream(const BlockStream&) = delete;
  BlockStream& operator=(const BlockStream&) = delete;

  /// The block is valid until the next call. Throws what `read` threw for it.
  std::optional<CountBlock> next();

 private:
  struct Slot {
    SparseMatrix block;
    std::exception_ptr failure;
  };

  void read_ahead(const std::stop_token& stop);
  const SparseMatrix& wait_for_block();

  Index rows_;
  Index max_entries_;
  Reader read_;
  Index next_row_ = 0;
  Index blocks_taken_ = 0;
  std::array<Slot, 2> slots_;
  std::counting_semaphore<> vacant_slots_{2};
  std::counting_semaphore<> filled_slots_{0};
  /// Last, so that it has ended before the others are destroyed.
  std::jthread reader_;
};

}  // namespace cellwarp
