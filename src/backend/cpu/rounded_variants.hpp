#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/cpu/scan_plan.hpp"

namespace cellwarp::cpu {

/// A variant as whole copies of its minor allele, and what those leave over.
struct RoundedVariant {
  /// Too fractional to be worth rounding; `copies` and `remainders` are then not set.
  bool needs_products = false;
  std::int32_t copies = 0;
  /// The length of the centred variant.
  float length = 0;
  std::vector<Remainder> remainders;
};

/// Rounded variants as two bit planes each: carriers, then homozygotes. The number of bits in which
/// two variants differ is the number of allele copies between them.
class RoundedVariants {
 public:
  RoundedVariants(Workers workers, const DeviceGenotypes& genotypes,
                  std::span<const Index> variants);

  Index size() const { return std::ssize(variants_); }
  const RoundedVariant& operator[](Index row) const { return variants_[row]; }
  Index plane_words() const { return planes_.cols() / 2; }
  /// One row past the last has no copies at all.
  std::span<const std::uint64_t> planes(Index row) const { return planes_.row(row); }

 private:
  std::vector<RoundedVariant> variants_;
  Matrix<std::uint64_t> planes_;
};

}  // namespace cellwarp::cpu
