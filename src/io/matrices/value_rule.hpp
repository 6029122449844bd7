#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "cellwarp/dataset.hpp"

namespace cellwarp::io {

/// The first value that `rule` forbids, if any. NaN and infinity are always forbidden.
std::optional<float> find_forbidden(std::span<const float> values, Values rule);

/// Throws InputError, saying what the value suggests and what to do.
[[noreturn]] void fail_for_value(std::string_view place, float value,
                                 std::string_view layer_of_counts = {});

void require_allowed(std::span<const float> values, Values rule, std::string_view place);

}  // namespace cellwarp::io
