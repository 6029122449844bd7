#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cpu/simd_targets.hpp"
#include "cellwarp/context.hpp"

namespace cellwarp::test {

/// "cpu_AVX2" and the like for each instruction set, then "cuda".
std::vector<std::string> all_devices();

/// The base of a test that runs once on each of `all_devices()`. "cuda" is a GPU where there is
/// one, and otherwise the emulator; without either, the test is skipped.
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  /// "cpu" or "cuda", for --device or another context.
  std::string device() const { return GetParam() == "cuda" ? "cuda" : "cpu"; }
  /// The emulator is about a thousand times slower than a GPU, so large cases leave it out.
  bool emulated() const;

  const Context& context() const { return context_.value(); }
  Backend& backend() const { return context().backend(); }

 private:
  std::optional<cpu::ScopedSimdTarget> simd_target_;
  std::optional<Context> context_;
};

#define INSTANTIATE_ON_ALL_DEVICES(Suite)                                                 \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::ValuesIn(::cellwarp::test::all_devices()), \
                           [](const auto& test) { return test.param; })

}  // namespace cellwarp::test
