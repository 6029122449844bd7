#pragma once

#include <string_view>

#include "core/fail.hpp"

namespace cellwarp::cli {

/// Returns `work()`. An InputError from it gets `source` in front, for code that knows no file
/// name.
template <class Work>
auto naming_source(std::string_view source, const Work& work) {
  try {
    return work();
  } catch (const InputError& error) {
    fail_input("{}: {}", source, error.what());
  }
}

}  // namespace cellwarp::cli
