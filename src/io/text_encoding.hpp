#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cellwarp::io {

/// Rewrites text that is not UTF-8 as if it were Windows-1252, in which Excel saves plain CSV.
void recode_as_utf8(std::string& text);

/// Nothing if one of the characters is not Unicode.
std::optional<std::string> to_utf8(std::u32string_view characters);

}  // namespace cellwarp::io
