#include "backend/open_backend.hpp"

#include <charconv>
#include <string_view>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cuda_module.hpp"
#include "core/fail.hpp"

namespace cellwarp {
namespace {

int gpu_ordinal(const std::string& device) {
  if (device == "cuda") {
    return 0;
  }
  constexpr std::string_view prefix = "cuda:";
  if (device.starts_with(prefix)) {
    int ordinal = -1;
    const char* end = device.data() + device.size();
    if (std::from_chars(device.data() + prefix.size(), end, ordinal).ptr == end && ordinal >= 0) {
      return ordinal;
    }
  }
  fail_input("unknown device '{}'; use auto, cpu, cuda or cuda:N", device);
}

}  // namespace

std::unique_ptr<Backend> open_backend(const std::string& device, Workers workers) {
  if (device == "cpu") {
    return std::make_unique<cpu::CpuBackend>(workers);
  }
  const bool automatic = device == "auto";
  const int ordinal = automatic ? 0 : gpu_ordinal(device);
  try {
    return load_cuda_module().open(ordinal, workers.count);
  } catch (const DeviceError& error) {
    if (!automatic) {
      fail_input("device '{}' is not available: {}; use the device 'cpu'", device, error.what());
    }
  }
  return std::make_unique<cpu::CpuBackend>(workers);
}

}  // namespace cellwarp
