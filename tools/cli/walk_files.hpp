#pragma once

#include <span>
#include <string>

#include "cellwarp/walk.hpp"
#include "command.hpp"

namespace cellwarp::cli {

/// Writes every table that the result has, and records its headline figures.
void write_walk(Run& run, std::span<const std::string> cell_names, const WalkData& data,
                const WalkResult& result);

}  // namespace cellwarp::cli
