#include "io/output_file.hpp"

#include <isa-l/igzip_lib.h>

#include <condition_variable>
#include <cstring>
#include <mutex>
#include <stdexcept>

namespace cellwarp::io {
namespace {

using namespace std::string_view_literals;

/// Text that cannot be compressed must still fit a block.
constexpr std::size_t block_bytes = 0xff00;
constexpr std::size_t max_compressed_block_bytes = 0x10000;
/// A gzip header with the field BC, whose last two bytes will hold the block's size less one.
constexpr std::string_view block_header = "\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0\x1b\0"sv;
/// Behind that header, this makes the empty block that ends a BGZF file.
constexpr std::string_view empty_block_body = "\x03\0\0\0\0\0\0\0\0\0"sv;

/// On tables of numbers ISA-L takes half the time of libdeflate's fastest level, for 2% more bytes.
void append_block(std::string_view text, std::string& compressed) {
  thread_local Array<std::uint8_t> workspace(ISAL_DEF_LVL1_DEFAULT);
  thread_local const auto stream = std::make_unique<isal_zstream>();
  const std::size_t start = compressed.size();
  compressed.append(block_header).resize(start + max_compressed_block_bytes);

  isal_deflate_stateless_init(stream.get());
  stream->level = 1;
  stream->level_buf = workspace.data();
  stream->level_buf_size = workspace.size();
  stream->gzip_flag = IGZIP_GZIP_NO_HDR;
  stream->end_of_stream = 1;
  stream->next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  stream->avail_in = text.size();
  stream->next_out = reinterpret_cast<std::uint8_t*>(&compressed[start + block_header.size()]);
  stream->avail_out = max_compressed_block_bytes - block_header.size();
  if (isal_deflate_stateless(stream.get()) != COMP_OK) {
    throw std::runtime_error("BGZF compression failed");
  }

  compressed.resize(start + block_header.size() + stream->total_out);
  const auto size_less_one = static_cast<std::uint16_t>(compressed.size() - start - 1);
  std::memcpy(&compressed[start + block_header.size() - sizeof size_less_one], &size_less_one,
              sizeof size_less_one);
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
    append(compressed.append(block_header).append(empty_block_body));
  }
  file_.close();
}

}  // namespace cellwarp::io
