#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "core/fail.hpp"
#include "io/arrays/codecs.hpp"
#include "io/arrays/hdf5.hpp"

namespace cellwarp::io {
namespace {

constexpr H5Z_filter_t lzf_filter = 32000;
constexpr H5Z_filter_t blosc_filter = 32001;
constexpr H5Z_filter_t zstd_filter = 32015;

/// A filter for the library's own reads, which serve text and unusual layouts. Returns 0 on
/// failure.
template <Codec codec>
std::size_t run_filter(unsigned flags, std::size_t /*parameter_count*/,
                       const unsigned* /*parameters*/, std::size_t size, std::size_t* capacity,
                       void** buffer) noexcept try {
  Array<std::byte> decoded;
  const bool is_reading = (flags & H5Z_FLAG_REVERSE) != 0;
  if (!is_reading ||
      !decompress_growing(codec, {static_cast<std::byte*>(*buffer), size}, decoded)) {
    return 0;
  }
  void* result = H5allocate_memory(decoded.size(), false);
  if (result == nullptr) {
    return 0;
  }
  std::memcpy(result, decoded.data(), decoded.size());
  H5free_memory(std::exchange(*buffer, result));
  return *capacity = decoded.size();
} catch (const std::bad_alloc&) {
  return 0;
}

void register_filter(H5Z_filter_t id, const char* name, H5Z_func_t run) {
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, id, 0, 1, name, nullptr, nullptr, run};
  H5Zregister(&filter);
}

struct NativeType {
  NumberType type;
  hid_t id;
};

/// The native type that the dataset's bytes already are, if any.
std::optional<NativeType> stored_type(hid_t dataset) {
  Hdf5Id type(H5Dget_type(dataset));
  if (H5Tget_class(type) == H5T_ENUM) {
    type = Hdf5Id(H5Tget_super(type));
  }
  const std::array<NativeType, 10> natives = {{
      {NumberType::int8, H5T_NATIVE_INT8},
      {NumberType::uint8, H5T_NATIVE_UINT8},
      {NumberType::int16, H5T_NATIVE_INT16},
      {NumberType::uint16, H5T_NATIVE_UINT16},
      {NumberType::int32, H5T_NATIVE_INT32},
      {NumberType::uint32, H5T_NATIVE_UINT32},
      {NumberType::int64, H5T_NATIVE_INT64},
      {NumberType::uint64, H5T_NATIVE_UINT64},
      {NumberType::float32, H5T_NATIVE_FLOAT},
      {NumberType::float64, H5T_NATIVE_DOUBLE},
  }};
  for (const NativeType& native : natives) {
    if (H5Tequal(type, native.id) > 0) {
      return native;
    }
  }
  return std::nullopt;
}

/// An optional shuffle and then an optional compressor. Each bit marks that step in the mask of
/// filters that a chunk skipped, and is 0 if the step is absent.
struct Pipeline {
  std::uint32_t shuffle_bit = 0;
  std::uint32_t codec_bit = 0;
  Codec codec = Codec::zlib;

  bool has_filters() const { return (shuffle_bit | codec_bit) != 0; }
};

std::optional<Codec> codec_of(H5Z_filter_t filter) {
  switch (filter) {
    case H5Z_FILTER_DEFLATE:
      return Codec::zlib;
    case lzf_filter:
      return Codec::lzf;
    case blosc_filter:
      return Codec::blosc;
    case zstd_filter:
      return Codec::zstd;
    default:
      return std::nullopt;
  }
}

std::optional<Pipeline> known_pipeline(hid_t properties) {
  Pipeline pipeline;
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    const H5Z_filter_t filter =
        H5Pget_filter2(properties, i, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (filter == H5Z_FILTER_SHUFFLE && i == 0) {
      pipeline.shuffle_bit = 1;
    } else if (const std::optional<Codec> codec = codec_of(filter);
               codec && pipeline.codec_bit == 0) {
      pipeline.codec_bit = 1U << i;
      pipeline.codec = *codec;
    } else {
      return std::nullopt;
    }
  }
  return pipeline;
}

struct Hdf5ChunkLoader {
  std::string place;
  Hdf5Id dataset;
  Extent extent;
  Extent chunk;
  NativeType native;
  /// Absent if only the library can decode the chunks.
  std::optional<Pipeline> pipeline;

  void operator()(Index row, Index col, std::span<std::byte> out, ChunkScratch& scratch) const {
    const std::array<hsize_t, 2> start = {static_cast<hsize_t>(row), static_cast<hsize_t>(col)};
    const hsize_t size = pipeline ? stored_size(start.data(), out.size()) : 0;
    if (size == 0) {
      read_through_library(start, out);
      return;
    }
    if (!pipeline->has_filters() && size == out.size()) {
      fetch_raw(start.data(), out);
      return;
    }
    scratch.stored.clear();
    scratch.stored.resize(size);
    if (!decode(~fetch_raw(start.data(), scratch.stored), scratch, out)) {
      fail_as_corrupt(start[0]);
    }
  }

  [[noreturn]] void fail_as_corrupt(hsize_t row) const {
    fail_input("{}: the chunk at position {} is corrupt. Copy or download the file again", place,
               row);
  }

  /// 0 for a chunk that was never written, which the library then fills.
  hsize_t stored_size(const hsize_t* start, std::size_t decoded_bytes) const {
    constexpr std::size_t header_allowance = 1024;
    const auto lock = enter_hdf5();
    hsize_t size = 0;
    if (H5Dget_chunk_storage_size(dataset, start, &size) < 0) {
      return 0;
    }
    if (size > 2 * decoded_bytes + header_allowance) {
      fail_as_corrupt(start[0]);
    }
    return size;
  }

  /// Returns the mask of the filters that the chunk skipped.
  std::uint32_t fetch_raw(const hsize_t* start, std::span<std::byte> stored) const {
    const auto lock = enter_hdf5();
    std::uint32_t skipped = 0;
    if (H5Dread_chunk(dataset, H5P_DEFAULT, start, &skipped, stored.data()) < 0) {
      fail_as_corrupt(start[0]);
    }
    return skipped;
  }

  bool decode(std::uint32_t applied, ChunkScratch& scratch, std::span<std::byte> out) const {
    const bool is_shuffled = (applied & pipeline->shuffle_bit) != 0;
    std::span<const std::byte> bytes = scratch.stored;
    if ((applied & pipeline->codec_bit) != 0) {
      if (!is_shuffled) {
        return decompress(pipeline->codec, bytes, out) == out.size();
      }
      scratch.decoded.resize(out.size());
      if (decompress(pipeline->codec, bytes, scratch.decoded) != out.size()) {
        return false;
      }
      bytes = scratch.decoded;
    }
    if (bytes.size() != out.size()) {
      return false;
    }
    unshuffle(bytes, is_shuffled ? bytes_of(native.type) : 1, out);
    return true;
  }

  void read_through_library(const std::array<hsize_t, 2>& start, std::span<std::byte> out) const {
    const std::array<hsize_t, 2> origin = {0, 0};
    const std::array<hsize_t, 2> whole = {static_cast<hsize_t>(chunk.rows),
                                          static_cast<hsize_t>(chunk.cols)};
    const std::array<hsize_t, 2> count = {std::min<hsize_t>(whole[0], extent.rows - start[0]),
                                          std::min<hsize_t>(whole[1], extent.cols - start[1])};
    std::ranges::fill(out, std::byte{0});

    const auto lock = enter_hdf5();
    const Hdf5Id in_file(H5Dget_space(dataset));
    const int rank = H5Sget_simple_extent_ndims(in_file);
    const Hdf5Id in_memory(H5Screate_simple(std::max(rank, 1), whole.data(), nullptr));
    if (rank > 0) {
      H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
    }
    H5Sselect_hyperslab(in_memory, H5S_SELECT_SET, origin.data(), nullptr, count.data(), nullptr);
    if (H5Dread(dataset, native.id, in_memory, in_file, H5P_DEFAULT, out.data()) < 0) {
      fail_input(
          "{}: cannot be read ({}). If the file is whole, save it again with gzip, LZF, Zstandard "
          "or no compression",
          place, hdf5_error());
    }
  }
};

Extent chunk_extent(hid_t properties, Extent extent) {
  if (H5Pget_layout(properties) == H5D_CHUNKED) {
    std::array<hsize_t, 2> sizes = {1, 1};
    H5Pget_chunk(properties, 2, sizes.data());
    return {std::max<Index>(static_cast<Index>(sizes[0]), 1),
            std::max<Index>(static_cast<Index>(sizes[1]), 1)};
  }
  constexpr Index values_per_read = Index{1} << 16;
  const Index cols = std::max<Index>(extent.cols, 1);
  return {std::clamp<Index>(extent.rows, 1, ceil_div(values_per_read, cols)), cols};
}

}  // namespace

std::unique_lock<std::mutex> enter_hdf5() {
  static std::mutex mutex;
  static bool is_prepared = false;
  std::unique_lock lock(mutex);
  if (!std::exchange(is_prepared, true)) {
    // After a full disk or a corrupt file, the library's own clean-up at exit would crash.
    H5dont_atexit();
    register_filter(lzf_filter, "lzf", run_filter<Codec::lzf>);
    register_filter(blosc_filter, "blosc", run_filter<Codec::blosc>);
    register_filter(zstd_filter, "zstd", run_filter<Codec::zstd>);
  }
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

std::string hdf5_error() {
  std::string cause = "unknown cause";
  const auto keep_innermost = [](unsigned /*depth*/, const H5E_error2_t* error,
                                 void* text) -> herr_t {
    // The search for a plug-in is deeper, but says less than the filter that was missing.
    if (error->desc != nullptr && error->maj_num != H5E_PLUGIN) {
      *static_cast<std::string*>(text) = error->desc;
    }
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, keep_innermost, &cause);

  // A failed system call comes with a page of details around the system's own words.
  constexpr std::string_view marker = "error message = '";
  if (const std::size_t start = cause.find(marker); start != std::string::npos) {
    cause.erase(0, start + marker.size());
    return cause.substr(0, cause.find('\''));
  }
  return cause;
}

std::unique_ptr<NumericArray> open_hdf5_numbers(const Node& node, const Hdf5Id& dataset,
                                                Extent extent, std::shared_ptr<const File> file) {
  const Hdf5Id properties(H5Dget_create_plist(dataset));
  const std::optional<NativeType> stored = stored_type(dataset);
  const H5D_layout_t layout = H5Pget_layout(properties);

  if (const haddr_t address = H5Dget_offset(dataset); stored && file && layout == H5D_CONTIGUOUS &&
                                                      address != HADDR_UNDEF &&
                                                      H5Dget_storage_size(dataset) > 0) {
    if (std::cmp_less(H5Dget_storage_size(dataset),
                      extent.rows * extent.cols * bytes_of(stored->type))) {
      node.fail("holds fewer values than its shape says. The file is corrupt");
    }
    return make_flat_array(
        extent, stored->type,
        [file = std::move(file), address](Index position, std::span<std::byte> out) {
          file->read_at(static_cast<Index>(address) + position, out.data(), std::ssize(out));
        });
  }

  const NativeType native = stored.value_or(NativeType{NumberType::float64, H5T_NATIVE_DOUBLE});
  const Extent chunk = chunk_extent(properties, extent);
  node.require_room(std::max(chunk.cols, extent.cols), chunk.rows * bytes_of(native.type));
  const auto pipeline = stored && layout == H5D_CHUNKED ? known_pipeline(properties) : std::nullopt;
  return make_chunked_array(
      extent, chunk, native.type,
      Hdf5ChunkLoader{node.place(), dataset, extent, chunk, native, pipeline});
}

}  // namespace cellwarp::io
