#pragma once

#include <cmath>
#include <cstdint>

#include "core/host_device.hpp"

namespace cellwarp {

/// The finaliser of SplitMix64: a bijection in which every input bit reaches every output bit.
CELLWARP_HOST_DEVICE constexpr std::uint64_t mix_bits(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

/// Counter-based random numbers: draw n of a stream is a function of (seed, stream, n) alone.
///
/// Give each gene, cell or permutation its own stream, so that no result depends on which thread,
/// device or shard drew it.
class Random {
 public:
  CELLWARP_HOST_DEVICE explicit Random(std::uint64_t seed, std::uint64_t stream = 0)
      : key_(mix_bits(mix_bits(seed + golden_ratio) + stream * golden_ratio)) {}

  /// An independent stream under this one, for nested work.
  CELLWARP_HOST_DEVICE Random fork(std::uint64_t stream) const { return Random(key_, stream); }

  CELLWARP_HOST_DEVICE std::uint64_t bits_at(std::uint64_t counter) const {
    return mix_bits(key_ + (counter + 1) * golden_ratio);
  }
  CELLWARP_HOST_DEVICE std::uint64_t bits() { return bits_at(counter_++); }

  /// Uniform on the open interval (0, 1).
  CELLWARP_HOST_DEVICE double uniform() {
    return (static_cast<double>(bits() >> 12) + 0.5) * 0x1p-52;
  }

  /// Uniform on 0 to bound - 1, with a bias below 2^-32.
  CELLWARP_HOST_DEVICE std::uint32_t below(std::uint32_t bound) {
    const std::uint64_t draw = bits();
    const std::uint64_t carry = ((draw & 0xffffffffULL) * bound) >> 32;
    return static_cast<std::uint32_t>(((draw >> 32) * bound + carry) >> 32);
  }

  /// Standard normal, by the Box-Muller transform.
  CELLWARP_HOST_DEVICE double normal() {
    constexpr double two_pi = 6.283185307179586;
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(two_pi * uniform());
  }

  template <class T>
  CELLWARP_HOST_DEVICE void shuffle(T* values, std::int64_t count) {
    for (std::int64_t i = count - 1; i > 0; --i) {
      const std::uint32_t j = below(static_cast<std::uint32_t>(i + 1));
      const T held = values[i];
      values[i] = values[j];
      values[j] = held;
    }
  }

 private:
  static constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15ULL;

  std::uint64_t key_;
  std::uint64_t counter_ = 0;
};

}  // namespace cellwarp
