#include "core/block_stream.hpp"

#include <algorithm>
#include <utility>

namespace cellwarp {

BlockStream::BlockStream(const Context& context, Index rows, Index max_entries, bool is_on_disk,
                         Reader read)
    : rows_(rows), max_entries_(max_entries), read_(std::move(read)) {
  if (context.threads() == 1 || !is_on_disk) {
    return;
  }
  // The caller has planned for one block. If a second is no trifle, the two share its memory.
  constexpr Index available_bytes_per_entry = 256;
  const Index trifle = context.memory_available() / available_bytes_per_entry;
  max_entries_ = std::max(max_entries / 2, std::min(max_entries, trifle));
  reader_ = std::jthread([this](const std::stop_token& stop) { read_ahead(stop); });
}

BlockStream::~BlockStream() {
  reader_.request_stop();
  vacant_slots_.release();
}

std::optional<CountBlock> BlockStream::next() {
  if (next_row_ == rows_) {
    return std::nullopt;
  }
  if (!reader_.joinable()) {
    read_(next_row_, max_entries_, slots_[0].block);
  }
  const SparseMatrix& block = reader_.joinable() ? wait_for_block() : slots_[0].block;
  return CountBlock{std::exchange(next_row_, next_row_ + block.rows()), block};
}

void BlockStream::read_ahead(const std::stop_token& stop) {
  for (Index first = 0, number = 0; first < rows_; ++number) {
    vacant_slots_.acquire();
    if (stop.stop_requested()) {
      return;
    }
    Slot& slot = slots_[number % 2];
    try {
      read_(first, max_entries_, slot.block);
      first += slot.block.rows();
    } catch (...) {
      slot.failure = std::current_exception();
      first = rows_;
    }
    filled_slots_.release();
  }
}

const SparseMatrix& BlockStream::wait_for_block() {
  if (blocks_taken_ > 0) {
    vacant_slots_.release();
  }
  filled_slots_.acquire();
  const Slot& slot = slots_[blocks_taken_++ % 2];
  if (slot.failure) {
    std::rethrow_exception(slot.failure);
  }
  return slot.block;
}

}  // namespace cellwarp
