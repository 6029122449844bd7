#include "io/text_encoding.hpp"

#include <iconv.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <ranges>

namespace cellwarp::io {
namespace {

class Utf8Converter {
 public:
  explicit Utf8Converter(const char* encoding) : handle_(iconv_open("UTF-8", encoding)) {}
  Utf8Converter(const Utf8Converter&) = delete;
  Utf8Converter& operator=(const Utf8Converter&) = delete;
  ~Utf8Converter() {
    if (is_open()) {
      iconv_close(handle_);
    }
  }

  /// Nothing if `bytes` is not in the encoding, or the system does not know the encoding.
  std::optional<std::string> convert(std::string_view bytes) const {
    constexpr std::size_t most_bytes_per_byte = 3;
    std::string text(most_bytes_per_byte * bytes.size(), '\0');
    char* in = const_cast<char*>(bytes.data());
    char* out = text.data();
    std::size_t unread = bytes.size();
    std::size_t room = text.size();
    if (!is_open() || iconv(handle_, &in, &unread, &out, &room) == static_cast<std::size_t>(-1)) {
      return std::nullopt;
    }
    text.resize(text.size() - room);
    return text;
  }

 private:
  bool is_open() const { return handle_ != reinterpret_cast<iconv_t>(-1); }

  iconv_t handle_;
};

/// Without an early exit, so that it compiles to vector instructions.
bool is_ascii(std::string_view text) {
  return (std::ranges::fold_left(text, char{0}, std::bit_or<char>()) & 0x80) == 0;
}

}  // namespace

void normalize_text(std::string& text) {
  if (is_ascii(text)) {
    return;
  }
  thread_local const Utf8Converter from_utf8("UTF-8");
  if (!from_utf8.convert(text)) {
    thread_local const Utf8Converter from_windows("WINDOWS-1252");
    text = from_windows.convert(text).value_or(text);
  }
  constexpr std::string_view no_break_space = "\u00a0";
  std::string spaced;
  for (const auto piece : std::views::split(text, no_break_space)) {
    spaced.append_range(piece).push_back(' ');
  }
  text = spaced.substr(0, spaced.size() - 1);
}

std::optional<std::string> to_utf8(std::u32string_view characters) try {
  return std::filesystem::path(characters).string();
} catch (const std::filesystem::filesystem_error&) {
  return std::nullopt;
}

}  // namespace cellwarp::io
