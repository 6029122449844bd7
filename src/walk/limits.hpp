#pragma once

#include <string_view>

#include "cellwarp/context.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"

namespace cellwarp::walking {

/// Over all label sets, inner nodes and region sets. The walk among them is solved directly.
inline constexpr Index max_nodes = 4096;
inline constexpr Index max_open_peaks = (Index{1} << 20) - 1;
inline constexpr Index max_neighbors = 1000;

/// Refuses at once what would otherwise break the memory budget later.
inline void require_memory(Index bytes, Index available, std::string_view what,
                           std::string_view cure = "raise --memory") {
  if (bytes > available) {
    fail_input("{} would take {}, but only {} is left; {}", what, format_bytes(bytes),
               format_bytes(available), cure);
  }
}

}  // namespace cellwarp::walking
