#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace cellwarp::test {

struct Outcome {
  /// The exit status, or 128 plus the signal that ended the process.
  int status = 0;
  std::string out;
  std::string err;
};

/// Runs the built executable. Without a --device among the arguments it runs on the CPU.
Outcome run_cellwarp(std::vector<std::string> arguments);

::testing::AssertionResult succeeded(const Outcome& outcome);

/// Exit status 2, and one error message that holds each of `words`.
::testing::AssertionResult refused(const Outcome& outcome, const std::vector<std::string>& words);

}  // namespace cellwarp::test
