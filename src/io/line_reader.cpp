#include "io/line_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cellwarp/errors.hpp"
#include "core/file.hpp"

namespace cellwarp::io {
namespace {

constexpr Index read_bytes = Index{1} << 17;

void require_text(const std::filesystem::path& path, std::string_view start) {
  std::string_view problem;
  if (start.starts_with("PK\x03\x04") || start.starts_with("\xD0\xCF\x11\xE0")) {
    problem =
        "is a spreadsheet or an archive, not text. In Excel, use Save As and choose CSV UTF-8";
  } else if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    problem = "is UTF-16 text. Save it as UTF-8";
  } else if (start.starts_with("\x1F\x8B")) {
    problem = "is truncated, or was compressed twice. Copy it again, or run gunzip on it once";
  } else if (start.substr(0, 4096).find('\0') != std::string_view::npos) {
    problem = "is binary where text is expected. Give UTF-8 text, plain or compressed with gzip";
  } else {
    return;
  }
  throw InputError(fmt::format("{} {}", path.string(), problem));
}

}  // namespace

int open_for_reading(const std::filesystem::path& path) {
  return File::open(path).release();
}

std::string_view part_of_lines(std::string_view lines, Index part, Index parts) {
  const auto boundary = [&](Index i) {
    if (i == 0) {
      return std::size_t{0};
    }
    const std::size_t line_end =
        i == parts ? std::string_view::npos : lines.find('\n', lines.size() / parts * i);
    return line_end == std::string_view::npos ? lines.size() : line_end + 1;
  };
  return lines.substr(boundary(part), boundary(part + 1) - boundary(part));
}

void fail_at_line(const std::filesystem::path& path, Index line, std::string_view problem) {
  throw InputError(fmt::format("{}, line {}: {}", path.string(), line, problem));
}

LineReader::LineReader(std::filesystem::path path, int threads)
    : path_(std::move(path)), file_(open_byte_stream(path_, threads)) {
  read_more(read_bytes);
  inspect_start();
}

void LineReader::inspect_start() {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  require_text(path_, unread());
  while (unread().starts_with(byte_order_mark)) {
    begin_ += byte_order_mark.size();
  }

  const std::string_view start = unread();
  const std::size_t first_cr = start.find('\r');
  ends_lines_with_cr_ = first_cr != std::string_view::npos && first_cr + 1 < start.size() &&
                        start.find('\n') == std::string_view::npos;
  if (ends_lines_with_cr_) {
    std::replace(buffer_.data(), buffer_.data() + end_, '\r', '\n');
  }
}

std::string_view LineReader::unread() const {
  return {buffer_.data() + begin_, end_ - begin_};
}

bool LineReader::read_more(Index bytes) {
  if (std::ssize(unread()) > max_line_bytes) {
    fail_at_line(path_, line_number_ + 1,
                 fmt::format("the line is longer than the limit of {} MiB", max_line_bytes >> 20));
  }
  if (begin_ > 0) {
    std::copy(buffer_.data() + begin_, buffer_.data() + end_, buffer_.data());
  }
  end_ -= begin_;
  begin_ = 0;
  const auto wanted = static_cast<std::size_t>(bytes);
  if (buffer_.size() < end_ + wanted) {
    buffer_.resize(end_ + wanted);
  }

  char* destination = buffer_.data() + end_;
  const Index received = file_->read({destination, wanted});
  if (ends_lines_with_cr_) {
    std::replace(destination, destination + received, '\r', '\n');
  }
  end_ += static_cast<std::size_t>(received);
  return received > 0;
}

bool LineReader::next(std::string_view& line) {
  std::size_t length = unread().find('\n');
  while (length == std::string_view::npos) {
    const std::size_t searched = unread().size();
    if (!read_more(read_bytes)) {
      break;
    }
    length = unread().find('\n', searched);
  }
  if (unread().empty()) {
    return false;
  }

  line = unread().substr(0, length);
  begin_ = std::min(begin_ + line.size() + 1, end_);
  while (line.ends_with('\r')) {
    line.remove_suffix(1);
  }
  ++line_number_;
  return true;
}

bool LineReader::next_lines(Index bytes, std::string_view& lines) {
  std::size_t last_line_end = std::string_view::npos;
  while (last_line_end == std::string_view::npos && read_more(bytes)) {
    last_line_end = unread().rfind('\n');
  }
  lines =
      last_line_end == std::string_view::npos ? unread() : unread().substr(0, last_line_end + 1);
  begin_ += lines.size();
  return !lines.empty();
}

void LineReader::fail(std::string_view problem) const {
  fail_at_line(path_, line_number_, problem);
}

}  // namespace cellwarp::io
