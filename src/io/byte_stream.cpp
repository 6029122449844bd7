#include "io/byte_stream.hpp"

#include <htslib/bgzf.h>
#include <htslib/hfile.h>
#include <htslib/hts.h>
#include <unistd.h>
#include <zstd.h>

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

class ZstdStream final : public ByteStream {
 public:
  ZstdStream(File file, std::string name)
      : file_(std::move(file)),
        name_(std::move(name)),
        size_(file_.size()),
        decoder_(ZSTD_createDCtx(), ZSTD_freeDCtx),
        buffer_(ZSTD_DStreamInSize()) {
    if (!decoder_) {
      throw std::bad_alloc();
    }
  }

  Index read(std::span<char> out) override {
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    while (output.pos < output.size) {
      if (input_.pos == input_.size) {
        refill();
      }
      const bool is_exhausted = input_.pos == input_.size;
      if (is_exhausted && is_between_frames_) {
        break;
      }
      const std::size_t filled = output.pos;
      const std::size_t status = ZSTD_decompressStream(decoder_.get(), &output, &input_);
      is_between_frames_ = status == 0;
      if (ZSTD_isError(status) != 0 ||
          (is_exhausted && !is_between_frames_ && output.pos == filled)) {
        fail_as_damaged(name_);
      }
    }
    return static_cast<Index>(output.pos);
  }

 private:
  void refill() {
    const Index count = std::min(std::ssize(buffer_), size_ - position_);
    file_.read_at(position_, buffer_.data(), count);
    position_ += count;
    input_ = {buffer_.data(), static_cast<std::size_t>(count), 0};
  }

  File file_;
  std::string name_;
  Index size_;
  Index position_ = 0;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder_;
  Array<char> buffer_;
  ZSTD_inBuffer input_{};
  bool is_between_frames_ = true;
};

}  // namespace

std::unique_ptr<ByteStream> open_byte_stream(const std::filesystem::path& path, int threads) {
  File file = File::open(path);
  if (file.read_start(4) == "\x28\xB5\x2F\xFD") {
    return std::make_unique<ZstdStream>(std::move(file), path.string());
  }
  return std::make_unique<HtsStream>(std::move(file), path.string(), threads);
}

}  // namespace cellwarp::io
