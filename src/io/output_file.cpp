#include "io/output_file.hpp"

#include <htslib/bgzf.h>

#include <condition_variable>
#include <mutex>
#include <stdexcept>

namespace cellwarp::io {
namespace {

constexpr std::size_t block_bytes = BGZF_BLOCK_SIZE;
// Results are mostly digits, which higher levels shrink by a tenth at several times the cost.
constexpr int compression_level = 1;

/// An empty `text` gives BGZF's end-of-file marker.
void append_block(std::string_view text, std::string& compressed) {
  const std::size_t start = compressed.size();
  std::size_t size = BGZF_MAX_BLOCK_SIZE;
  compressed.resize(start + size);
  if (bgzf_compress(&compressed[start], &size, text.data(), text.size(), compression_level) != 0) {
    throw std::runtime_error("BGZF compression failed");
  }
  compressed.resize(start + size);
}

void compress_blocks(std::string_view text, std::string& compressed) {
  compressed.clear();
  for (std::size_t start = 0; start < text.size(); start += block_bytes) {
    append_block(text.substr(start, block_bytes), compressed);
  }
}

/// Lets numbered tasks through one at a time, in order.
class Turnstile {
 public:
  /// Waits for the earlier tasks and runs `action`, unless one of them was abandoned.
  template <class Action>
  void pass(Index task, Action action) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return next_ == task || abandoned_; });
    if (abandoned_) {
      return;
    }
    action();
    ++next_;
    changed_.notify_all();
  }

  void abandon() {
    const std::lock_guard lock(mutex_);
    abandoned_ = true;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Index next_ = 0;
  bool abandoned_ = false;
};

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& path)
    : file_(File::create(path)), is_compressed_(path.extension() == ".gz") {}

void OutputFile::write(std::string_view bytes) {
  write_pieces(1, 1, [&](Index, int) { return bytes; });
}

void OutputFile::write_pieces(Workers workers, Index pieces, const Producer& produce) {
  scratch_.resize(std::max<std::size_t>(scratch_.size(), workers.count));
  Turnstile cutting;
  Turnstile writing;
  // Cancellation is checked inside the task: one skipped by the loop would never take its turn.
  parallel_for(workers.count, pieces, [&](Index piece, int worker) {
    try {
      if (workers.cancel != nullptr && *workers.cancel) {
        throw Cancelled();
      }
      std::string_view bytes = produce(piece, worker);
      if (is_compressed_) {
        Scratch& scratch = scratch_[worker];
        cutting.pass(piece, [&] { cut_blocks(bytes, scratch.blocks); });
        compress_blocks(scratch.blocks, scratch.compressed);
        bytes = scratch.compressed;
      }
      writing.pass(piece, [&] { append(bytes); });
    } catch (...) {
      cutting.abandon();
      writing.abandon();
      throw;
    }
  });
}

void OutputFile::cut_blocks(std::string_view bytes, std::string& blocks) {
  blocks.assign(unfinished_block_).append(bytes);
  const std::size_t whole = blocks.size() / block_bytes * block_bytes;
  unfinished_block_.assign(blocks, whole);
  blocks.resize(whole);
}

void OutputFile::append(std::string_view bytes) {
  file_.write_at(size_, bytes.data(), std::ssize(bytes));
  size_ += std::ssize(bytes);
}

void OutputFile::close() {
  if (is_compressed_) {
    std::string compressed;
    compress_blocks(unfinished_block_, compressed);
    append_block({}, compressed);
    append(compressed);
  }
  file_.close();
}

}  // namespace cellwarp::io
