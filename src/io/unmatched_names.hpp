#pragma once

#include "io/name_join.hpp"

namespace cellwarp::io {

/// Those of `names` that `reference` lacks.
inline std::vector<std::string> unmatched_names(std::span<const std::string> names,
                                                std::span<const std::string> reference) {
  const std::vector<Index> matches = match_names(names, reference);
  std::vector<std::string> unmatched;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (matches[i] < 0) {
      unmatched.push_back(names[i]);
    }
  }
  return unmatched;
}

}  // namespace cellwarp::io
