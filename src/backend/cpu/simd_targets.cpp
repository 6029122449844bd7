#include "backend/cpu/simd_targets.hpp"

#include <fmt/format.h>
#include <hwy/targets.h>
#include <strings.h>

#include <cstdlib>
#include <mutex>

#include "core/fail.hpp"

namespace cellwarp::cpu {
namespace {

/// Read once, before any target is forced.
const std::vector<std::int64_t>& machine_targets() {
  static const std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  return targets;
}

void force_simd_target(const std::string& name) {
  for (const std::int64_t target : machine_targets()) {
    if (strcasecmp(name.c_str(), hwy::TargetName(target)) == 0) {
      hwy::SetSupportedTargetsForTest(target);
      return;
    }
  }
  fail_input("CELLWARP_SIMD: '{}' is not an instruction set of this CPU; use one of {}", name,
             fmt::join(simd_targets(), ", "));
}

}  // namespace

std::vector<std::string> simd_targets() {
  std::vector<std::string> names;
  for (const std::int64_t target : machine_targets()) {
    names.emplace_back(hwy::TargetName(target));
  }
  return names;
}

std::string current_simd_target() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

ScopedSimdTarget::ScopedSimdTarget(const std::string& name) : previous_(current_simd_target()) {
  force_simd_target(name);
}

ScopedSimdTarget::~ScopedSimdTarget() {
  force_simd_target(previous_);
}

void apply_simd_environment() {
  static std::once_flag applied;
  std::call_once(applied, [] {
    if (const char* name = std::getenv("CELLWARP_SIMD")) {
      force_simd_target(name);
    }
  });
}

}  // namespace cellwarp::cpu
