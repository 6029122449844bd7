#include "cellwarp/doctor.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/simd_targets.hpp"
#include "backend/cuda_module.hpp"
#include "doctor/probes.hpp"

namespace cellwarp {
namespace {

double relative_error(const std::vector<double>& actual, const std::vector<double>& baseline) {
  constexpr double unbounded = std::numeric_limits<double>::infinity();
  if (actual.size() != baseline.size()) {
    return unbounded;
  }
  double largest_difference = 0;
  double largest_value = std::numeric_limits<double>::min();
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(actual[i]) && std::isfinite(baseline[i])) {
      largest_difference = std::max(largest_difference, std::abs(actual[i] - baseline[i]));
      largest_value = std::max(largest_value, std::abs(baseline[i]));
    } else if (actual[i] != baseline[i] && !(std::isnan(actual[i]) && std::isnan(baseline[i]))) {
      return unbounded;
    }
  }
  return largest_difference / largest_value;
}

std::vector<double> run_baseline(const doctor::Probe& probe) {
  const Context context({.device = "cpu", .threads = 1});
  const cpu::ScopedSimdTarget plainest(cpu::simd_targets().back());
  return probe.run(context);
}

}  // namespace

DeviceSurvey survey_devices() {
  DeviceSurvey survey = {.simd_targets = cpu::simd_targets()};
  try {
    survey.gpus = load_cuda_module().devices();
  } catch (const DeviceError& error) {
    survey.gpu_problem = error.what();
  }
  return survey;
}

std::vector<PrimitiveCheck> check_primitives(const Context& context) {
  std::vector<PrimitiveCheck> checks;
  for (const doctor::Probe& probe : doctor::all_probes()) {
    PrimitiveCheck check = {.name = probe.name, .tolerance = probe.tolerance};
    try {
      const std::vector<double> actual = probe.run(context);
      check.error = relative_error(actual, run_baseline(probe));
    } catch (const DeviceError& error) {
      check.failure = error.what();
    }
    checks.push_back(check);
  }
  return checks;
}

}  // namespace cellwarp
