#include "io/arrays/codecs.hpp"

#include <blosc.h>
#include <libdeflate.h>
#include <lzf.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

namespace cellwarp::io {
namespace {

std::optional<std::size_t> inflate(Codec codec, std::span<const std::byte> in,
                                   std::span<std::byte> out) {
  thread_local const std::unique_ptr<libdeflate_decompressor,
                                     decltype(&libdeflate_free_decompressor)>
      decoder(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decoder) {
    throw std::bad_alloc();
  }
  const auto run = codec == Codec::zlib ? libdeflate_zlib_decompress : libdeflate_gzip_decompress;
  std::size_t size = 0;
  const auto result = run(decoder.get(), in.data(), in.size(), out.data(), out.size(), &size);
  return result == LIBDEFLATE_SUCCESS ? std::optional(size) : std::nullopt;
}

std::optional<std::size_t> decompress_zstd(std::span<const std::byte> in,
                                           std::span<std::byte> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!decoder) {
    throw std::bad_alloc();
  }
  const std::size_t size =
      ZSTD_decompressDCtx(decoder.get(), out.data(), out.size(), in.data(), in.size());
  return ZSTD_isError(size) == 0 ? std::optional(size) : std::nullopt;
}

std::optional<std::size_t> decompress_lzf(std::span<const std::byte> in, std::span<std::byte> out) {
  const std::size_t size = lzf_decompress(in.data(), static_cast<unsigned>(in.size()), out.data(),
                                          static_cast<unsigned>(out.size()));
  return size > 0 ? std::optional(size) : std::nullopt;
}

std::optional<std::size_t> decompress_blosc(std::span<const std::byte> in,
                                            std::span<std::byte> out) {
  std::size_t size = 0;
  if (blosc_cbuffer_validate(in.data(), in.size(), &size) < 0 || size > out.size()) {
    return std::nullopt;
  }
  return blosc_decompress_ctx(in.data(), out.data(), size, 1) >= 0 ? std::optional(size)
                                                                   : std::nullopt;
}

template <std::size_t ElementBytes>
void interleave(const std::byte* __restrict in, std::size_t count, std::byte* __restrict out) {
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t byte = 0; byte < ElementBytes; ++byte) {
      out[i * ElementBytes + byte] = in[byte * count + i];
    }
  }
}

}  // namespace

std::optional<std::size_t> decompress(Codec codec, std::span<const std::byte> in,
                                      std::span<std::byte> out) {
  if (in.empty() || std::max(std::ssize(in), std::ssize(out)) > max_chunk_bytes) {
    return std::nullopt;
  }
  switch (codec) {
    case Codec::lzf:
      return decompress_lzf(in, out);
    case Codec::blosc:
      return decompress_blosc(in, out);
    case Codec::zstd:
      return decompress_zstd(in, out);
    default:
      return inflate(codec, in, out);
  }
}

bool decompress_growing(Codec codec, std::span<const std::byte> in, Array<std::byte>& out) {
  constexpr Index first_size = Index{1} << 16;
  for (Index size = std::max(first_size, 4 * std::ssize(in)); size <= max_chunk_bytes; size *= 4) {
    out.clear();
    out.resize(size);
    if (const std::optional<std::size_t> filled = decompress(codec, in, out)) {
      out.resize(*filled);
      return true;
    }
  }
  return false;
}

void unshuffle(std::span<const std::byte> in, Index element_bytes, std::span<std::byte> out) {
  const std::size_t count = in.size() / element_bytes;
  switch (element_bytes) {
    case 2:
      return interleave<2>(in.data(), count, out.data());
    case 4:
      return interleave<4>(in.data(), count, out.data());
    case 8:
      return interleave<8>(in.data(), count, out.data());
    default:
      return interleave<1>(in.data(), count, out.data());
  }
}

}  // namespace cellwarp::io
