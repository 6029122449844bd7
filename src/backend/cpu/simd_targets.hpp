#pragma once

#include <string>
#include <vector>

namespace cellwarp::cpu {

/// The instruction sets that both this build and this CPU have, best first, by Highway's names:
/// AVX3 (AVX-512), AVX2, SSE4, NEON.
std::vector<std::string> simd_targets();

std::string current_simd_target();

/// Makes the whole process use one of `simd_targets()` for as long as it lives. It may start and
/// end only while no kernel runs.
class ScopedSimdTarget {
 public:
  explicit ScopedSimdTarget(const std::string& name);
  ~ScopedSimdTarget();
  ScopedSimdTarget(const ScopedSimdTarget&) = delete;
  ScopedSimdTarget& operator=(const ScopedSimdTarget&) = delete;

 private:
  std::string previous_;
};

/// Forces the target that the environment variable CELLWARP_SIMD names, once in a process.
void apply_simd_environment();

}  // namespace cellwarp::cpu
