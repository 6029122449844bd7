#pragma once

#include <span>
#include <string>

#include "cellwarp/array.hpp"
#include "core/text.hpp"

namespace cellwarp::graph {

/// For messages: the cell's name if there are names, or else its number from 0.
inline std::string cell_label(std::span<const std::string> names, Index cell) {
  return cell < std::ssize(names) ? "cell " + in_quotes(names[cell])
                                  : "cell " + std::to_string(cell);
}

}  // namespace cellwarp::graph
