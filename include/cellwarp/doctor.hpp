#pragma once

#include <string>
#include <vector>

#include "cellwarp/context.hpp"

namespace cellwarp {

struct DeviceSurvey {
  /// The CPU's instruction sets that this build can use, best first.
  std::vector<std::string> simd_targets;
  /// A description of each GPU, in the order of "cuda:N".
  std::vector<std::string> gpus;
  /// Why there is no GPU, if there is none.
  std::string gpu_problem;
};

DeviceSurvey survey_devices();

struct PrimitiveCheck {
  std::string name;
  /// The largest difference from the baseline, as a share of the baseline's largest value.
  double error = 0;
  double tolerance = 0;
  /// The device's error message, if the primitive could not run.
  std::string failure;

  bool passed() const { return failure.empty() && error <= tolerance; }
};

/// Runs each primitive on seeded input, on the context's device and on the CPU's plainest
/// instruction set, and compares the two. No other analysis may run in the process meanwhile.
std::vector<PrimitiveCheck> check_primitives(const Context& context);

}  // namespace cellwarp
