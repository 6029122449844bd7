#include "io/arrays/numeric_array.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

namespace cellwarp::io {
namespace {

/// Calls `action` with a zero of the C++ type that `type` stands for.
template <class Action>
auto with_type(NumberType type, const Action& action) {
  switch (type) {
    case NumberType::int8:
      return action(std::int8_t{});
    case NumberType::uint8:
      return action(std::uint8_t{});
    case NumberType::int16:
      return action(std::int16_t{});
    case NumberType::uint16:
      return action(std::uint16_t{});
    case NumberType::int32:
      return action(std::int32_t{});
    case NumberType::uint32:
      return action(std::uint32_t{});
    case NumberType::int64:
      return action(std::int64_t{});
    case NumberType::uint64:
      return action(std::uint64_t{});
    case NumberType::float32:
      return action(float{});
    case NumberType::float64:
      break;
  }
  return action(double{});
}

template <class To, class From>
To saturate(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_floating_point_v<From>) {
    constexpr auto lowest = static_cast<From>(Limits::min());
    if (value >= lowest && value < -lowest) {
      return static_cast<To>(value);
    }
    return value < 0 ? Limits::min() : Limits::max();
  } else {
    if (std::in_range<To>(value)) {
      return static_cast<To>(value);
    }
    return std::cmp_less(value, 0) ? Limits::min() : Limits::max();
  }
}

template <class To, class From>
void convert_values(const From* __restrict source, To* __restrict destination, Index count) {
  if constexpr (std::is_same_v<From, std::int64_t> && std::is_same_v<To, std::int32_t>) {
    // Sparse indices, which nearly always fit: narrow them first, and check them all at once.
    std::uint64_t all_bits = 0;
    for (Index i = 0; i < count; ++i) {
      destination[i] = static_cast<To>(source[i]);
      all_bits |= static_cast<std::uint64_t>(source[i]);
    }
    if (std::in_range<To>(all_bits)) {
      return;
    }
  }
  for (Index i = 0; i < count; ++i) {
    destination[i] = saturate<To>(source[i]);
  }
}

template <class To>
void convert_to(NumberType from, const void* source, void* destination, Index count) {
  with_type(from, [&]<class From>(From) {
    convert_values(static_cast<const From*>(source), static_cast<To*>(destination), count);
  });
}

void convert(NumberType from, const void* source, NumberType to, void* destination, Index count) {
  switch (to) {
    case NumberType::int32:
      return convert_to<std::int32_t>(from, source, destination, count);
    case NumberType::int64:
      return convert_to<std::int64_t>(from, source, destination, count);
    case NumberType::float32:
      return convert_to<float>(from, source, destination, count);
    default:
      return convert_to<double>(from, source, destination, count);
  }
}

class FlatArray final : public NumericArray {
 public:
  FlatArray(Extent extent, NumberType type, ByteLoader load)
      : NumericArray(extent, type), load_(std::move(load)) {}

 private:
  void read_as(Workers workers, Index first, Index count, Destination out) const override {
    constexpr Index values_per_task = Index{1} << 16;
    scratch_.resize(workers.count);
    parallel_ranges(workers, count * cols(), values_per_task,
                    [&](Index begin, Index end, int worker) {
                      const Index position = (first * cols() + begin) * bytes_of(type());
                      if (out.type == type()) {
                        load_(position, {out.at(begin), out.at(end)});
                        return;
                      }
                      Array<std::byte>& stored = scratch_[worker];
                      stored.resize((end - begin) * bytes_of(type()));
                      load_(position, stored);
                      convert(type(), stored.data(), out.type, out.at(begin), end - begin);
                    });
    if (first + count == rows()) {
      scratch_.clear();
    }
  }

  ByteLoader load_;
  mutable std::vector<Array<std::byte>> scratch_;
};

class MemoryArray final : public NumericArray {
 public:
  MemoryArray(Extent extent, NumberType type, std::shared_ptr<const void> data)
      : NumericArray(extent, type), data_(std::move(data)) {}

  const void* in_memory(NumberType wanted) const override {
    return wanted == type() ? data_.get() : nullptr;
  }

 private:
  void read_as(Workers workers, Index first, Index count, Destination out) const override {
    constexpr Index values_per_task = Index{1} << 16;
    const auto* bytes = static_cast<const std::byte*>(data_.get());
    parallel_ranges(workers, count * cols(), values_per_task, [&](Index begin, Index end, int) {
      const std::byte* source = bytes + (first * cols() + begin) * bytes_of(type());
      convert(type(), source, out.type, out.at(begin), end - begin);
    });
  }

  std::shared_ptr<const void> data_;
};

class ChunkedArray final : public NumericArray {
 public:
  ChunkedArray(Extent extent, Extent chunk, NumberType type, ChunkLoader load)
      : NumericArray(extent, type), chunk_(chunk), load_(std::move(load)) {}

 private:
  /// The decoded chunks that share the first row `row`.
  struct Band {
    Index row = -1;
    std::vector<Array<std::byte>> chunks;
  };

  struct Scratch {
    ChunkScratch loading;
    Array<std::byte> chunk;
  };

  struct Request {
    Index first;
    Index last;
    Destination out;
    /// The band in which the request ends, if it leaves rows there for the next one; else -1.
    Index unfinished_row;
  };

  void read_as(Workers workers, Index first, Index count, Destination out) const override {
    if (count == 0) {
      return;
    }
    const Index last = first + count;
    const Index first_band = first / chunk_.rows;
    const Index bands = ceil_div(last, chunk_.rows) - first_band;
    const Index across = ceil_div(cols(), chunk_.cols);
    const bool ends_inside_band = last % chunk_.rows != 0 && last < rows();
    const Request request{first, last, out, ends_inside_band ? last - last % chunk_.rows : -1};

    scratch_.resize(workers.count);
    next_kept_.chunks.resize(across);
    parallel_for(workers, bands * across, [&](Index task, int worker) {
      serve_chunk((first_band + task / across) * chunk_.rows, task % across * chunk_.cols, request,
                  scratch_[worker]);
    });
    if (ends_inside_band && request.unfinished_row != kept_.row) {
      next_kept_.row = request.unfinished_row;
      std::swap(kept_, next_kept_);
    }
    if (last == rows()) {
      // A sample sheet keeps hundreds of arrays open, and reads one at a time.
      kept_ = next_kept_ = {};
      scratch_.clear();
    }
  }

  void serve_chunk(Index row, Index col, const Request& request, Scratch& scratch) const {
    const Index position = col / chunk_.cols;
    if (row == kept_.row) {
      copy_out(kept_.chunks[position].data(), row, col, request);
      return;
    }
    const Index chunk_bytes = chunk_.rows * chunk_.cols * bytes_of(type());
    const bool is_wanted_whole = row >= request.first && row + chunk_.rows <= request.last;
    if (is_wanted_whole && chunk_.cols == cols() && request.out.type == type()) {
      std::byte* start = request.out.at((row - request.first) * cols());
      load_(row, col, {start, start + chunk_bytes}, scratch.loading);
      return;
    }
    Array<std::byte>& chunk =
        row == request.unfinished_row ? next_kept_.chunks[position] : scratch.chunk;
    chunk.resize(chunk_bytes);
    load_(row, col, chunk, scratch.loading);
    copy_out(chunk.data(), row, col, request);
  }

  void copy_out(const std::byte* chunk, Index row, Index col, const Request& request) const {
    const Index begin = std::max(row, request.first);
    const Index end = std::min(row + chunk_.rows, request.last);
    const Index rows_per_copy = chunk_.cols == cols() ? end - begin : 1;
    const Index width = std::min(chunk_.cols, cols() - col);
    for (Index i = begin; i < end; i += rows_per_copy) {
      convert(type(), chunk + (i - row) * chunk_.cols * bytes_of(type()), request.out.type,
              request.out.at((i - request.first) * cols() + col), rows_per_copy * width);
    }
  }

  Extent chunk_;
  ChunkLoader load_;
  mutable Band kept_;
  mutable Band next_kept_;
  mutable std::vector<Scratch> scratch_;
};

}  // namespace

Index bytes_of(NumberType type) {
  return with_type(type, [](auto zero) { return Index{sizeof zero}; });
}

void fill_with(double value, NumberType type, std::span<std::byte> out) {
  with_type(type, [&]<class T>(T /*zero*/) {
    const T number =
        std::is_floating_point_v<T> ? saturate<T>(value) : saturate<T>(saturate<Index>(value));
    std::fill_n(reinterpret_cast<T*>(out.data()), out.size() / sizeof(T), number);
  });
}

std::unique_ptr<NumericArray> make_flat_array(Extent extent, NumberType type, ByteLoader load) {
  return std::make_unique<FlatArray>(extent, type, std::move(load));
}

std::unique_ptr<NumericArray> make_memory_array(Matrix<double> values) {
  const auto owner = std::make_shared<const Matrix<double>>(std::move(values));
  return make_memory_array({owner->rows(), owner->cols()}, NumberType::float64,
                           {owner, owner->data()});
}

std::unique_ptr<NumericArray> make_memory_array(Extent extent, NumberType type,
                                                std::shared_ptr<const void> data) {
  return std::make_unique<MemoryArray>(extent, type, std::move(data));
}

std::unique_ptr<NumericArray> make_chunked_array(Extent extent, Extent chunk, NumberType type,
                                                 ChunkLoader load) {
  return std::make_unique<ChunkedArray>(extent, chunk, type, std::move(load));
}

}  // namespace cellwarp::io
