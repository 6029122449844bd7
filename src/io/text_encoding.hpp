#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cellwarp::io {

/// Undoes what a spreadsheet changes unseen. Text that is not UTF-8 is recoded from Windows-1252,
/// in which Excel saves plain CSV, and no-break spaces become spaces.
void normalize_text(std::string& text);

/// Nothing if one of the characters is not Unicode.
std::optional<std::string> to_utf8(std::u32string_view characters);

}  // namespace cellwarp::io
