#include "io/arrays/zarr_array.hpp"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "core/fail.hpp"
#include "io/text_encoding.hpp"

namespace cellwarp::io {
namespace {

constexpr Index checksum_bytes = 4;

[[noreturn]] void fail_as_corrupt(const ZarrArray& array, Index row) {
  fail_input(
      "{}: the chunk at position {} is truncated or corrupt. Copy or download the store again",
      array.place, row);
}

/// Checks the CRC32C at the end of `bytes`, and removes it.
void remove_checksum(const ZarrArray& array, Index row, Array<std::byte>& bytes) {
  const Index size = std::ssize(bytes) - checksum_bytes;
  if (size < 0) {
    fail_as_corrupt(array, row);
  }
  std::uint32_t stated = 0;
  std::memcpy(&stated, &bytes[size], checksum_bytes);
  if (stated != ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()), size, ~0U)) {
    fail_as_corrupt(array, row);
  }
  bytes.resize(size);
}

struct ByteRange {
  std::uint64_t position;
  std::uint64_t size;
};

/// Looks a chunk up in its shard's index. Nothing if it was never written.
std::optional<ByteRange> find_in_shard(const ZarrArray& array, const std::string& key,
                                       Index shard_bytes, Index row, Index col) {
  const Index across = array.file_extent.cols / array.chunk.cols;
  const Index chunks = array.file_extent.rows / array.chunk.rows * across;
  const Index number = row % array.file_extent.rows / array.chunk.rows * across +
                       col % array.file_extent.cols / array.chunk.cols;
  const Index index_bytes =
      chunks * Index{sizeof(ByteRange)} + (array.has_index_checksum ? checksum_bytes : 0);
  if (index_bytes > std::min(shard_bytes, max_chunk_bytes)) {
    fail_as_corrupt(array, row);
  }

  ByteRange range{};
  const Index index_start = array.has_index_at_start ? 0 : shard_bytes - index_bytes;
  if (array.has_index_checksum && number == 0) {  // Once for each shard.
    Array<std::byte> index(index_bytes);
    array.store->read(key, index_start, index);
    remove_checksum(array, row, index);
  }
  array.store->read(key, index_start + number * Index{sizeof range},
                    std::as_writable_bytes(std::span(&range, 1)));
  constexpr std::uint64_t absent = std::numeric_limits<std::uint64_t>::max();
  if (range.position == absent && range.size == absent) {
    return std::nullopt;
  }
  const auto available = static_cast<std::uint64_t>(shard_bytes);
  if (range.size > available || range.position > available - range.size) {
    fail_as_corrupt(array, row);
  }
  return range;
}

/// Reads a chunk's bytes, still compressed. False if it was never written.
bool fetch_chunk(const ZarrArray& array, Index row, Index col, Array<std::byte>& stored) {
  std::string key = array.key_prefix + std::to_string(row / array.file_extent.rows);
  if (array.is_matrix) {
    key += array.key_separator + std::to_string(col / array.file_extent.cols);
  }
  const std::optional<Index> file_bytes = array.store->size(key);
  if (!file_bytes) {
    return false;
  }
  const std::optional<ByteRange> range =
      array.is_sharded ? find_in_shard(array, key, *file_bytes, row, col)
                       : ByteRange{0, static_cast<std::uint64_t>(*file_bytes)};
  if (!range) {
    return false;
  }

  if (std::cmp_greater(range->size, max_chunk_bytes)) {
    fail_as_corrupt(array, row);
  }
  stored.clear();
  stored.resize(range->size);
  array.store->read(key, static_cast<Index>(range->position), stored);
  if (array.has_checksum) {
    remove_checksum(array, row, stored);
  }
  return true;
}

void transpose_chunk(const ZarrArray& array, const std::byte* by_columns, std::byte* by_rows) {
  const Index width = bytes_of(array.type);
  const auto [rows, cols] = array.chunk;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) {
      std::memcpy(by_rows + (i * cols + j) * width, by_columns + (j * rows + i) * width, width);
    }
  }
}

void load_numbers(const ZarrArray& array, Index row, Index col, std::span<std::byte> out,
                  ChunkScratch& scratch) {
  if (!fetch_chunk(array, row, col, scratch.stored)) {
    // Writers leave out a chunk of zeros, but no sparse matrix stores so many in a row by chance.
    constexpr Index most_stored_zeros = 1000;
    if (array.lists_sparse_entries &&
        std::min(array.chunk.rows, array.extent.rows - row) > most_stored_zeros) {
      fail_input(
          "{}: the chunk at position {} is missing. Copy the store again; if it is whole, call "
          "eliminate_zeros() on the matrix and save it again",
          array.place, row);
    }
    fill_with(array.fill_number, array.type, out);
    return;
  }
  scratch.decoded.resize(array.is_column_major ? out.size() : 0);
  const std::span<std::byte> target =
      array.is_column_major ? std::span<std::byte>(scratch.decoded) : out;
  if (array.codec ? decompress(*array.codec, scratch.stored, target) != out.size()
                  : scratch.stored.size() != out.size()) {
    fail_as_corrupt(array, row);
  }
  if (!array.codec) {
    std::ranges::copy(scratch.stored, target.begin());
  }
  if (array.is_column_major) {
    transpose_chunk(array, target.data(), out.data());
  }
}

/// Takes the strings of a decoded chunk one by one.
class TextCursor {
 public:
  TextCursor(const ZarrArray& array, Index row, std::span<const std::byte> bytes)
      : array_(array), row_(row), rest_(reinterpret_cast<const char*>(bytes.data()), bytes.size()) {
    if (array.text == ZarrArray::Text::variable && take_length() != array.chunk.rows) {
      fail_as_corrupt(array, row);
    }
  }

  std::string next() {
    if (array_.text == ZarrArray::Text::variable) {
      return std::string(take(take_length()));
    }
    const std::string_view padded = take(array_.text_bytes);
    if (array_.text == ZarrArray::Text::bytes) {
      return std::string(padded.substr(0, padded.find('\0')));
    }
    std::u32string characters(padded.size() / sizeof(char32_t), 0);
    std::memcpy(characters.data(), padded.data(), padded.size());
    const std::optional<std::string> text = to_utf8(characters.c_str());
    if (!text) {
      fail_as_corrupt(array_, row_);
    }
    return *text;
  }

 private:
  std::string_view take(Index bytes) {
    if (bytes > std::ssize(rest_)) {
      fail_as_corrupt(array_, row_);
    }
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  Index take_length() {
    std::uint32_t length = 0;
    std::memcpy(&length, take(sizeof length).data(), sizeof length);
    return length;
  }

  const ZarrArray& array_;
  Index row_;
  std::string_view rest_;
};

}  // namespace

std::unique_ptr<NumericArray> ZarrArray::numbers() const {
  return make_chunked_array(
      extent, chunk, type,
      [array = *this](Index row, Index col, std::span<std::byte> out, ChunkScratch& scratch) {
        load_numbers(array, row, col, out, scratch);
      });
}

std::vector<std::string> ZarrArray::strings() const {
  std::vector<std::string> texts;
  ChunkScratch scratch;
  for (Index row = 0; row < extent.rows; row += chunk.rows) {
    const Index end = std::min(extent.rows, row + chunk.rows);
    if (!fetch_chunk(*this, row, 0, scratch.stored)) {
      texts.resize(end, fill_text);
      continue;
    }
    if (codec && !decompress_growing(*codec, scratch.stored, scratch.decoded)) {
      fail_as_corrupt(*this, row);
    }
    for (TextCursor cursor(*this, row, codec ? scratch.decoded : scratch.stored);
         std::ssize(texts) < end;) {
      texts.push_back(cursor.next());
    }
  }
  return texts;
}

}  // namespace cellwarp::io
