#pragma once

#include <span>
#include <string>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::io {

/// For each of `names`, the position of the first equal one in `reference`, or -1.
std::vector<Index> match_names(std::span<const std::string> names,
                               std::span<const std::string> reference);

/// For a message about two lists that share no name: examples from both sides, and the rewrite
/// that would make them match, if there is a usual one. Rewrites are suggested, never applied.
std::string explain_mismatch(std::span<const std::string> names,
                             std::span<const std::string> reference);

}  // namespace cellwarp::io
