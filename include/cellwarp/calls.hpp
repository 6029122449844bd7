#pragma once

#include <cstdint>

namespace cellwarp {

/// A hard call: 0, 1 or 2 copies of the effect allele. Haploid calls are 0 or 2.
using Call = std::uint8_t;
inline constexpr Call missing_call = 3;

/// Expected copies of the effect allele, in fixed point. The unit holds both six decimals (VCF) and
/// steps of 1/16384 (PLINK 2) exactly, which float32 does not.
using Dosage = std::int32_t;
inline constexpr Dosage dosage_per_allele = 256'000'000;
inline constexpr double alleles_per_dosage = 1.0 / dosage_per_allele;
inline constexpr Dosage missing_dosage = -1;

/// Copies of the effect allele, or `fill` where the genotype is missing.
constexpr double alleles_or(Call call, double fill) {
  return call == missing_call ? fill : call;
}
constexpr double alleles_or(Dosage dosage, double fill) {
  return dosage == missing_dosage ? fill : dosage * alleles_per_dosage;
}

constexpr Dosage to_dosage(Call call) {
  return call == missing_call ? missing_dosage : call * dosage_per_allele;
}

}  // namespace cellwarp
