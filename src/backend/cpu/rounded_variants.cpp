#include "backend/cpu/rounded_variants.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace cellwarp::cpu {
namespace {

constexpr Index word_bits = 64;
/// A remainder costs two to three times what a donor does in the product route.
constexpr Index donors_per_remainder = 3;
/// Each remainder is rounded on its own. Beyond this many for each unit of a variant's length, the
/// error would send too many scores to be computed exactly.
constexpr float remainders_per_length = 80;

/// Writes whole numbers as they are, and marks everything else as missing.
void keep_whole(const DeviceGenotypes& genotypes, Index variant, Call* calls) {
  const Index donors = genotypes.donors();
  if (!genotypes.has_dosages()) {
    std::copy_n(genotypes.calls.row(variant), donors, calls);
    return;
  }
  const Dosage* dosages = genotypes.dosages.row(variant);
#pragma omp simd
  for (Index i = 0; i < donors; ++i) {
    const Dosage dosage = dosages[i];
    const int matches =
        3 * (dosage == 0) + 2 * (dosage == dosage_per_allele) + (dosage == 2 * dosage_per_allele);
    calls[i] = static_cast<Call>(missing_call - matches);
  }
}

/// One bit of each of 64 calls.
std::uint64_t bit_plane(const Call* calls, int bit) {
  std::uint64_t plane = 0;
  for (int byte = 0; byte < 8; ++byte) {
    std::uint64_t eight = 0;
    std::memcpy(&eight, calls + 8 * byte, sizeof eight);
    plane |= ((eight >> bit & 0x0101010101010101ULL) * 0x0102040810204080ULL >> 56) << (8 * byte);
  }
  return plane;
}

RoundedVariant round_variant(const DeviceGenotypes& genotypes, Index variant, Call* calls,
                             std::span<std::uint64_t> planes) {
  const Index words = std::ssize(planes) / 2;
  const double mean = genotypes.means[variant];
  const bool flip = mean > 1;
  const double minor_mean = flip ? 2 - mean : mean;
  std::fill_n(calls + (words - 1) * word_bits, word_bits, flip ? 2 : 0);
  keep_whole(genotypes, variant, calls);

  RoundedVariant rounded;
  double squares = 0;
  Index ones = 0;
  Index twos = 0;
  for (Index word = 0; word < words; ++word) {
    const std::uint64_t low = bit_plane(calls + word * word_bits, 0);
    const std::uint64_t high = bit_plane(calls + word * word_bits, 1);
    std::uint64_t homozygotes = flip ? ~(low | high) : high & ~low;
    std::uint64_t carriers = homozygotes | (low & ~high);
    twos += std::popcount(homozygotes);
    ones += std::popcount(low & ~high);
    for (std::uint64_t rest = low & high; rest != 0; rest &= rest - 1) {
      const int bit = std::countr_zero(rest);
      const Index donor = word * word_bits + bit;
      const double centred = genotypes.centred(variant, donor);
      const double copies = minor_mean + (flip ? -centred : centred);
      const double whole = std::nearbyint(copies);
      carriers |= std::uint64_t{whole >= 1} << bit;
      homozygotes |= std::uint64_t{whole >= 2} << bit;
      squares += centred * centred;
      const auto weight = static_cast<std::int16_t>(std::nearbyint((copies - whole) * 0x1p15));
      rounded.remainders.push_back({static_cast<DonorIndex>(donor), weight});
    }
    if (std::ssize(rounded.remainders) * donors_per_remainder > genotypes.donors()) {
      return {.needs_products = true};
    }
    planes[word] = carriers;
    planes[words + word] = homozygotes;
    rounded.copies += std::popcount(carriers) + std::popcount(homozygotes);
  }

  const Index zeros = genotypes.donors() - ones - twos - std::ssize(rounded.remainders);
  const auto square = [&](int copies) { return (copies - minor_mean) * (copies - minor_mean); };
  squares += zeros * square(0) + ones * square(1) + twos * square(2);
  rounded.length = static_cast<float>(std::sqrt(squares));
  if (static_cast<float>(rounded.remainders.size()) > remainders_per_length * rounded.length) {
    return {.needs_products = true};
  }
  return rounded;
}

}  // namespace

RoundedVariants::RoundedVariants(Workers workers, const DeviceGenotypes& genotypes,
                                 std::span<const Index> variants)
    : variants_(variants.size()),
      planes_(std::ssize(variants) + 1, 2 * ceil_div(genotypes.donors(), word_bits), 0) {
  parallel_ranges(workers, std::ssize(variants), 256, [&](Index begin, Index end, int) {
    Array<Call> calls(plane_words() * word_bits);
    for (Index row = begin; row < end; ++row) {
      variants_[row] = round_variant(genotypes, variants[row], calls.data(), planes_.row(row));
    }
  });
}

}  // namespace cellwarp::cpu
