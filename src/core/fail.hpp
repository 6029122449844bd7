#pragma once

#include <fmt/core.h>

#include <utility>

#include "cellwarp/errors.hpp"

namespace cellwarp {

/// Throws InputError. Name the file or argument, the place, the value and the cure.
template <class... Args>
[[noreturn]] void fail_input(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace cellwarp
