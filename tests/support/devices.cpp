#include "support/devices.hpp"

#include <cstdlib>

#include "cellwarp/doctor.hpp"

namespace cellwarp::test {
namespace {

const std::string cpu_prefix = "cpu_";

}  // namespace

std::vector<std::string> all_devices() {
  std::vector<std::string> devices;
  for (const std::string& target : cpu::simd_targets()) {
    devices.push_back(cpu_prefix + target);
  }
  devices.emplace_back("cuda");
  return devices;
}

void DeviceTest::SetUp() {
  if (device() == "cpu") {
    simd_target_.emplace(GetParam().substr(cpu_prefix.size()));
  } else if (const DeviceSurvey survey = survey_devices(); survey.gpus.empty()) {
    // A module that was named has to load, or a broken emulator would pass unnoticed.
    ASSERT_EQ(std::getenv("CELLWARP_CUDA_MODULE"), nullptr) << survey.gpu_problem;
    GTEST_SKIP() << survey.gpu_problem;
  }
  context_.emplace(ContextOptions{.device = device(), .threads = 3});
}

bool DeviceTest::emulated() const {
  return context().device_description().starts_with("CUDA emulator");
}

}  // namespace cellwarp::test
