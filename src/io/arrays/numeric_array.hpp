#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "cellwarp/matrix.hpp"
#include "core/parallel.hpp"

namespace cellwarp::io {

enum class NumberType {
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float32,
  float64
};

Index bytes_of(NumberType type);

/// Sets every number in `out` to `value`.
void fill_with(double value, NumberType type, std::span<std::byte> out);

/// A vector counts as a matrix of one column.
struct Extent {
  Index rows = 0;
  Index cols = 1;
};

/// A stored matrix of numbers of any type, read by ranges of rows. It serves one caller at a time.
class NumericArray {
 public:
  NumericArray(Extent extent, NumberType type) : extent_(extent), type_(type) {}
  virtual ~NumericArray() = default;

  Index rows() const { return extent_.rows; }
  Index cols() const { return extent_.cols; }

  /// Converts the values. One that does not fit an integer type becomes that type's limit.
  void read(Workers workers, Index first, Index count, std::int32_t* out) const {
    read_as(workers, first, count, {out, NumberType::int32});
  }
  void read(Workers workers, Index first, Index count, std::int64_t* out) const {
    read_as(workers, first, count, {out, NumberType::int64});
  }
  void read(Workers workers, Index first, Index count, float* out) const {
    read_as(workers, first, count, {out, NumberType::float32});
  }
  void read(Workers workers, Index first, Index count, double* out) const {
    read_as(workers, first, count, {out, NumberType::float64});
  }

  /// The values where they lie, if they are in memory and of type `wanted`; otherwise null.
  virtual const void* in_memory(NumberType /*wanted*/) const { return nullptr; }

 protected:
  struct Destination {
    void* data;
    NumberType type;

    std::byte* at(Index element) const {
      return static_cast<std::byte*>(data) + element * bytes_of(type);
    }
  };

  NumberType type() const { return type_; }
  virtual void read_as(Workers workers, Index first, Index count, Destination out) const = 0;

 private:
  Extent extent_;
  NumberType type_;
};

/// Copies bytes from a position in a row-major array. It is called from several threads.
using ByteLoader = std::function<void(Index position, std::span<std::byte> out)>;

std::unique_ptr<NumericArray> make_flat_array(Extent extent, NumberType type, ByteLoader load);
std::unique_ptr<NumericArray> make_memory_array(Matrix<double> values);
/// Row-major values that live as long as `data` does.
std::unique_ptr<NumericArray> make_memory_array(Extent extent, NumberType type,
                                                std::shared_ptr<const void> data);

/// Buffers that one thread reuses from chunk to chunk.
struct ChunkScratch {
  Array<std::byte> stored;
  Array<std::byte> decoded;
};

/// Fills `out` with the whole row-major chunk whose first element is at (`row`, `col`). Chunks at
/// the edges have full size too. It is called from several threads.
using ChunkLoader =
    std::function<void(Index row, Index col, std::span<std::byte> out, ChunkScratch& scratch)>;

/// Decodes the chunks of each read in parallel. A scan in order decodes each chunk once.
std::unique_ptr<NumericArray> make_chunked_array(Extent extent, Extent chunk, NumberType type,
                                                 ChunkLoader load);

}  // namespace cellwarp::io
