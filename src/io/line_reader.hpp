#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "cellwarp/matrix.hpp"
#include "io/byte_stream.hpp"

namespace cellwarp::io {

/// Opens a local file for reading and returns its descriptor, or throws InputError saying why not.
/// Pass the descriptor to htslib (`hdopen`), never the name, which it might take for a URL.
int open_for_reading(const std::filesystem::path& path);

/// Reads the lines of a plain, gzip, BGZF or Zstandard text file. A byte-order mark and line ends
/// (LF, CRLF or CR) are removed. Throws InputError for a missing, binary, corrupt or truncated
/// file.
class LineReader {
 public:
  static constexpr Index max_line_bytes = Index{1} << 28;

  /// BGZF is decompressed on `threads` threads.
  explicit LineReader(std::filesystem::path path, int threads = 1);

  /// Gives the next line, valid until the next call. False at the end of the file.
  bool next(std::string_view& line);

  /// Gives about `bytes` of whole lines with their line ends, for parsing in parallel. The lines
  /// are not counted by `line_number`.
  bool next_lines(Index bytes, std::string_view& lines);

  const std::filesystem::path& path() const { return path_; }
  /// Of the line last given, from 1.
  Index line_number() const { return line_number_; }

  /// Throws InputError with the file and the current line before `problem`.
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  std::string_view unread() const;
  bool read_more(Index bytes);
  void inspect_start();

  std::filesystem::path path_;
  std::unique_ptr<ByteStream> file_;
  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  Index line_number_ = 0;
  bool ends_lines_with_cr_ = false;
};

/// Part `part` of `parts` about equal ones, each made of whole lines.
std::string_view part_of_lines(std::string_view lines, Index part, Index parts);

/// Throws InputError as "FILE, line N: problem".
[[noreturn]] void fail_at_line(const std::filesystem::path& path, Index line,
                               std::string_view problem);

}  // namespace cellwarp::io
