#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "cellwarp/array.hpp"

namespace cellwarp::io {

/// The most that a chunk may hold, stored or decoded. The codecs count bytes in an `int`.
constexpr Index max_chunk_bytes = (Index{1} << 31) - 1;

enum class Codec { zlib, gzip, lzf, zstd, blosc };

/// Returns how many bytes of `out` it filled, or nothing if the data is corrupt or does not fit.
std::optional<std::size_t> decompress(Codec codec, std::span<const std::byte> in,
                                      std::span<std::byte> out);

/// Decompresses data of unknown size, up to `max_chunk_bytes`. False if it is corrupt.
bool decompress_growing(Codec codec, std::span<const std::byte> in, Array<std::byte>& out);

/// Undoes the shuffle filter, which stores all first bytes, then all second bytes, and so on.
/// Elements have 1, 2, 4 or 8 bytes.
void unshuffle(std::span<const std::byte> in, Index element_bytes, std::span<std::byte> out);

}  // namespace cellwarp::io
