#include "cellwarp/doctor.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "cellwarp/version.hpp"
#include "command.hpp"
#include "core/machine.hpp"

namespace cellwarp::cli {
namespace {

void print_devices(const Context& context) {
  const DeviceSurvey survey = survey_devices();
  fmt::print("cellwarp {}\n", version());
  fmt::print("cpu: {} threads, a memory budget of {}, instruction sets {}\n", context.threads(),
             format_bytes(context.memory_budget()), fmt::join(survey.simd_targets, ", "));
  for (std::size_t ordinal = 0; ordinal < survey.gpus.size(); ++ordinal) {
    fmt::print("cuda:{}: {}\n", ordinal, survey.gpus[ordinal]);
  }
  if (survey.gpus.empty()) {
    fmt::print("cuda: none; {}\n", survey.gpu_problem);
  }
}

class DoctorCommand final : public Command {
 public:
  About about() const override {
    return {.name = "doctor",
            .summary = "List the devices, and check each primitive on one of them",
            .example = "cellwarp doctor --device cuda",
            .writes_results = false};
  }

  void declare(Options& /*options*/) override {}

  void run(Run& run) override {
    print_devices(run.context);
    fmt::print("\n{} ({}) against the CPU's plainest instruction set:\n", run.context.device(),
               run.context.device_description());

    int failures = 0;
    for (const PrimitiveCheck& check : check_primitives(run.context)) {
      const std::string detail = check.failure.empty() ? fmt::format("error {:.1e}, allowed {:.0e}",
                                                                     check.error, check.tolerance)
                                                       : check.failure;
      fmt::print("  {:<7}{:<48}{}\n", check.passed() ? "ok" : "FAILED", check.name, detail);
      failures += check.passed() ? 0 : 1;
    }
    if (failures > 0) {
      throw std::runtime_error(
          fmt::format("{} checks failed; do not trust results from this device", failures));
    }
  }
};

}  // namespace

std::unique_ptr<Command> doctor_command() {
  return std::make_unique<DoctorCommand>();
}

}  // namespace cellwarp::cli
