#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cellwarp::test {

/// One parser, for libFuzzer (see tools/fuzz) and for the quick test of damaged inputs.
struct FuzzTarget {
  /// Writes its files in the working folder. It may refuse any input with an InputError; every
  /// other exception, and every sanitizer report, is a fault.
  void (*parse)(std::string_view input);
  /// Valid inputs to start from.
  std::vector<std::string> examples;
};

const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace cellwarp::test
