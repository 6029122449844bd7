#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "cellwarp/array.hpp"

namespace cellwarp::io {

/// The decompressed bytes of a file.
class ByteStream {
 public:
  virtual ~ByteStream() = default;
  /// Returns the number of bytes given, which is short only at the end. Throws InputError for
  /// truncated or corrupt data.
  virtual Index read(std::span<char> out) = 0;
};

/// Tells plain, gzip, BGZF and Zstandard files by their content. BGZF is decoded on `threads`.
std::unique_ptr<ByteStream> open_byte_stream(const std::filesystem::path& path, int threads);

}  // namespace cellwarp::io
