#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string_view>

#include "cellwarp/genotypes.hpp"

// What a record and a sample mean, whether they were read from VCF or from BCF.

namespace cellwarp::io {

struct VcfSite {
  std::string_view chromosome;
  Index position = 0;
  std::string_view id;
  /// REF, then each ALT.
  std::span<const std::string_view> alleles;
  bool passed_filter = true;
  std::optional<double> imputation_r2;
  bool has_dosages = false;
};

/// R2 or DR2, from the text of the INFO column.
std::optional<double> imputation_r2(std::string_view info_text);

/// Counts the record, and adds to `block` one variant for each ALT unless the record is left out.
/// Returns the number added.
Index add_site(const VcfSite& site, const GenotypeOptions& options, GenotypeBlock& block,
               GenotypeReport& report);

/// Sizes the matrix of a block whose variants are all listed.
void allocate_values(GenotypeBlock& block, Index samples, bool as_dosages);

/// One sample's GT, seen from one ALT allele.
struct AlleleCount {
  int ploidy = 0;
  int copies = 0;
  bool incomplete = false;

  /// Half calls and polyploid calls are missing.
  Call call() const {
    if (incomplete || ploidy == 0 || ploidy > 2) {
      return missing_call;
    }
    return static_cast<Call>(ploidy == 1 ? 2 * copies : copies);
  }

  /// The sample's DS on the scale of 0 to 2, or its call where DS is missing.
  Dosage dosage(Dosage written) const {
    if (written == missing_dosage) {
      return to_dosage(call());
    }
    const bool haploid = ploidy == 1 && !incomplete;
    return haploid && written <= dosage_per_allele ? 2 * written : written;
  }
};

/// Rounds to six decimals, which float32 in BCF still tells apart. Nothing for a value that is
/// further outside 0 to 2 than an imputation program's rounding explains.
inline std::optional<Dosage> checked_dosage(double alleles) {
  constexpr double millionths = 1e6;
  if (!(alleles > -0.011 && alleles < 2.011)) {
    return std::nullopt;
  }
  const auto rounded =
      static_cast<Dosage>(std::nearbyint(std::clamp(alleles, 0.0, 2.0) * millionths));
  return rounded * static_cast<Dosage>(dosage_per_allele / millionths);
}

}  // namespace cellwarp::io
