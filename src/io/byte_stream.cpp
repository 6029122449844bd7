#include "io/byte_stream.hpp"

#include <htslib/bgzf.h>
#include <htslib/hfile.h>
#include <htslib/hts.h>
#include <isa-l/igzip_lib.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <future>

#include "core/fail.hpp"
#include "core/file.hpp"

namespace cellwarp::io {
namespace {

[[noreturn]] void fail_as_damaged(const std::string& name) {
  fail_input("{}: the compressed data is truncated or corrupt. Copy or download the file again",
             name);
}

class HtsStream final : public ByteStream {
 public:
  HtsStream(File file, std::string name, int threads)
      : name_(std::move(name)), stream_(open(std::move(file)), bgzf_close) {
    constexpr int blocks_per_thread = 64;
    if (bgzf_compression(stream_.get()) != bgzf) {
      return;
    }
    // A file cut between two blocks would decode without error; only its last block tells.
    if (bgzf_check_EOF(stream_.get()) == 0) {
      fail_as_damaged(name_);
    }
    if (threads > 1) {
      bgzf_mt(stream_.get(), threads, blocks_per_thread);
    }
  }

  Index read(std::span<char> out) override {
    const ssize_t count = bgzf_read(stream_.get(), out.data(), out.size());
    if (count < 0) {
      fail_as_damaged(name_);
    }
    return count;
  }

 private:
  /// By descriptor, because htslib would take some names for URLs.
  BGZF* open(File file) const {
    // htslib would otherwise print its own account of each error beside ours.
    hts_set_log_level(HTS_LOG_OFF);
    const int descriptor = file.release();
    hFILE* raw = hdopen(descriptor, "r");
    if (raw == nullptr) {
      ::close(descriptor);
      throw std::bad_alloc();
    }
    BGZF* stream = bgzf_hopen(raw, "r");
    if (stream == nullptr) {
      hclose_abruptly(raw);
      fail_input("{}: cannot be read as text or gzip", name_);
    }
    return stream;
  }

  std::string name_;
  std::unique_ptr<BGZF, decltype(&bgzf_close)> stream_;
};

/// Feeds a file to a decoder of frames, such as gzip's members, and knows when it is cut short.
class FramedStream : public ByteStream {
 public:
  FramedStream(File file, std::string name)
      : file_(std::move(file)),
        name_(std::move(name)),
        size_(file_.size()),
        buffer_(Index{1} << 18) {}

  Index read(std::span<char> out) final {
    std::span<char> room = out;
    while (!room.empty()) {
      if (input_.empty()) {
        refill();
      }
      const bool is_exhausted = input_.empty();
      if (is_exhausted && status_ == Status::frame_ended) {
        break;
      }
      const std::size_t room_before = room.size();
      status_ = decode(input_, room);
      if (status_ == Status::corrupt ||
          (is_exhausted && status_ == Status::inside_frame && room.size() == room_before)) {
        fail_as_damaged(name_);
      }
    }
    return std::ssize(out) - std::ssize(room);
  }

 protected:
  enum class Status { inside_frame, frame_ended, corrupt };

  /// Removes what it has used from the front of `input` and of `room`.
  virtual Status decode(std::span<char>& input, std::span<char>& room) = 0;

 private:
  void refill() {
    input_ = std::span(buffer_).first(std::min(std::ssize(buffer_), size_ - position_));
    file_.read_at(position_, input_.data(), std::ssize(input_));
    position_ += std::ssize(input_);
  }

  File file_;
  std::string name_;
  Index size_;
  Index position_ = 0;
  Array<char> buffer_;
  std::span<char> input_;
  Status status_ = Status::frame_ended;
};

class ZstdStream final : public FramedStream {
 public:
  using FramedStream::FramedStream;

 private:
  Status decode(std::span<char>& input, std::span<char>& room) override {
    if (!decoder_) {
      throw std::bad_alloc();
    }
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{room.data(), room.size(), 0};
    const std::size_t result = ZSTD_decompressStream(decoder_.get(), &out, &in);
    input = input.subspan(in.pos);
    room = room.subspan(out.pos);
    if (ZSTD_isError(result) != 0) {
      return Status::corrupt;
    }
    return result == 0 ? Status::frame_ended : Status::inside_frame;
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

/// For gzip that is not BGZF, which htslib would leave to the much slower zlib.
class GzipStream final : public FramedStream {
 public:
  GzipStream(File file, std::string name) : FramedStream(std::move(file), std::move(name)) {
    isal_inflate_init(&state_);
  }

 private:
  Status decode(std::span<char>& input, std::span<char>& room) override {
    constexpr std::size_t most_at_once = std::size_t{1} << 30;
    state_.crc_flag = ISAL_GZIP;
    state_.next_in = reinterpret_cast<std::uint8_t*>(input.data());
    state_.avail_in = input.size();
    state_.next_out = reinterpret_cast<std::uint8_t*>(room.data());
    const std::size_t offered = std::min(room.size(), most_at_once);
    state_.avail_out = offered;
    if (isal_inflate(&state_) != ISAL_DECOMP_OK) {
      return Status::corrupt;
    }
    input = input.last(state_.avail_in);
    room = room.subspan(offered - state_.avail_out);
    if (state_.block_state != ISAL_BLOCK_FINISH) {
      return Status::inside_frame;
    }
    isal_inflate_reset(&state_);
    return Status::frame_ended;
  }

  inflate_state state_{};
};

/// Decodes the next piece on a thread of its own while the caller parses this one.
class ReadAhead final : public ByteStream {
 public:
  explicit ReadAhead(std::unique_ptr<ByteStream> source) : source_(std::move(source)) {
    start_next();
  }

  Index read(std::span<char> out) override {
    std::span<char> room = out;
    while (!room.empty() && (!unread_.empty() || pending_.valid())) {
      if (unread_.empty()) {
        take_next();
      }
      const std::size_t count = std::min(room.size(), unread_.size());
      std::copy_n(unread_.begin(), count, room.begin());
      unread_ = unread_.subspan(count);
      room = room.subspan(count);
    }
    return std::ssize(out) - std::ssize(room);
  }

 private:
  static constexpr Index piece_bytes = Index{1} << 22;

  void start_next() {
    pending_ = std::async(std::launch::async, [this] { return source_->read(next_); });
  }

  void take_next() {
    const Index count = pending_.get();
    std::swap(current_, next_);
    unread_ = std::span(current_).first(count);
    if (count == piece_bytes) {
      start_next();
    }
  }

  std::unique_ptr<ByteStream> source_;
  Array<char> current_ = Array<char>(piece_bytes);
  Array<char> next_ = Array<char>(piece_bytes);
  std::span<const char> unread_;
  /// Last, so that its thread has ended before the others are destroyed.
  std::future<Index> pending_;
};

}  // namespace

std::unique_ptr<ByteStream> open_byte_stream(const std::filesystem::path& path, int threads) {
  constexpr std::size_t bgzf_mark_position = 12;
  File file = File::open(path);
  const std::string start = file.read_start(bgzf_mark_position + 2);
  std::unique_ptr<ByteStream> stream;
  if (start.starts_with("\x28\xB5\x2F\xFD")) {
    stream = std::make_unique<ZstdStream>(std::move(file), path.string());
  } else if (start.starts_with("\x1F\x8B") && !start.ends_with("BC")) {
    stream = std::make_unique<GzipStream>(std::move(file), path.string());
  } else {
    return std::make_unique<HtsStream>(std::move(file), path.string(), threads);
  }
  return threads > 1 ? std::make_unique<ReadAhead>(std::move(stream)) : std::move(stream);
}

}  // namespace cellwarp::io
