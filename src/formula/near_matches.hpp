#pragma once

#include <span>
#include <string>
#include <string_view>

namespace cellwarp::formula {

/// For messages: ` (near matches: 'a', 'b')` with the names that `wanted` may be a slip for, or
/// nothing.
std::string suggest(std::span<const std::string> names, std::string_view wanted);

}  // namespace cellwarp::formula
