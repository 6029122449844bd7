#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"
#include "cellwarp/calls.hpp"
#include "stats/beta_null.hpp"

namespace cellwarp {

/// A donor's position in a permutation. Its width sets the limit on the number of donors.
using DonorIndex = std::uint16_t;
inline constexpr Index max_donors = 65535;

/// Variants x donors, as hard calls or as dosages; the other matrix is empty. Primitives see each
/// variant centred: its value less its mean, and 0 where it is missing.
struct DeviceGenotypes {
  DeviceMatrix<const Call> calls;
  DeviceMatrix<const Dosage> dosages;
  /// For each variant, over the donors in whom it is not missing.
  DeviceSpan<const double> means;

  CELLWARP_HOST_DEVICE bool has_dosages() const { return dosages.cols() > 0; }
  CELLWARP_HOST_DEVICE Index variants() const { return means.size(); }
  CELLWARP_HOST_DEVICE Index donors() const {
    return has_dosages() ? dosages.cols() : calls.cols();
  }

  /// Copies of the effect allele, or the variant's mean where that is missing.
  CELLWARP_HOST_DEVICE double alleles(Index variant, Index donor) const {
    return has_dosages() ? alleles_or(dosages(variant, donor), means[variant])
                         : alleles_or(calls(variant, donor), means[variant]);
  }
  CELLWARP_HOST_DEVICE double centred(Index variant, Index donor) const {
    return alleles(variant, donor) - means[variant];
  }

  CELLWARP_HOST_DEVICE DeviceGenotypes variant_range(Index first, Index count) const {
    return {calls.row_range(first, count), dosages.row_range(first, count),
            means.subspan(first, count)};
  }
};

/// The variants `begin` to `end - 1`.
struct VariantRange {
  Index begin = 0;
  Index end = 0;

  CELLWARP_HOST_DEVICE Index size() const { return end - begin; }
};

/// Variants to correlate with unit vectors that are orthogonal to the covariates.
struct ScaledGenotypes {
  DeviceGenotypes genotypes;
  /// 1 / |variant after the covariates are projected out|, or 0 to leave the variant out.
  DeviceSpan<const float> scales;
};

/// Many orders of the donors, and the covariates to project out of a phenotype in each.
struct DonorPermutations {
  /// Permutations x donors: permutation b gives donor i the value of donor `orders(b, i)`.
  DeviceMatrix<const DonorIndex> orders;
  /// Orthonormal rows that span the intercept and the covariates.
  DeviceMatrix<const float> basis;
};

/// Variants that are ready to be tested against the permutations of one phenotype after another.
class PermutationScan {
 public:
  virtual ~PermutationScan() = default;

  /// Permutes the phenotype, which is centred and of unit length, projects the covariates out, and
  /// raises maxima(w, b) to the largest r^2 of permutation b with a variant of window w. Accurate
  /// to float32. Windows may overlap, and are cheapest in the order of their starts.
  virtual void raise_maxima(DeviceSpan<const float> phenotype,
                            std::span<const VariantRange> windows, DeviceMatrix<float> maxima) = 0;
};

/// What the permutation maxima of one gene say about its observed maximum.
struct NullSummary {
  stats::BetaNull beta;
  /// The permutations that reach the observed r^2.
  Index exceedances = 0;
  double largest_r2 = 0;
};

enum class GenotypePower { first, second };

/// Regressions of many variants on many phenotypes. A variant's results do not depend on which
/// other variants or vectors share the call.
class AssociationPrimitives : public Primitives {
 public:
  /// A permuted phenotype that keeps less than this of its squared length once the covariates are
  /// projected out correlates with nothing.
  static constexpr float min_residual_share = 1e-6F;
  /// Phenotypes in one word of the result of `screen_pairs`.
  static constexpr Index hits_per_word = 32;

  /// products(j, v) = the sum over donors of vectors(j, i) times centred variant v, or its square.
  virtual void multiply(const DeviceGenotypes& genotypes, GenotypePower power,
                        DeviceMatrix<const double> vectors, DeviceMatrix<double> products) = 0;
  virtual void multiply(const DeviceGenotypes& genotypes, GenotypePower power,
                        DeviceMatrix<const float> vectors, DeviceMatrix<float> products) = 0;

  /// sum[i] = the sum over variants of coefficients[v] times centred variant v in donor i.
  virtual void combine(const DeviceGenotypes& genotypes, DeviceSpan<const double> coefficients,
                       DeviceSpan<double> sum) = 0;

  /// What the arguments refer to must outlive the result.
  virtual std::unique_ptr<PermutationScan> prepare_scan(const ScaledGenotypes& variants,
                                                        const DonorPermutations& permutations) = 0;

  /// For each row of `maxima`, fits the beta approximation and ranks the observed r^2.
  virtual void summarise_nulls(DeviceMatrix<const float> maxima, double df,
                               DeviceSpan<const double> observed_r2,
                               DeviceSpan<NullSummary> summaries) = 0;

  /// Sets bit j % 32 of hits(j / 32, v) for every pair of phenotype j and variant v whose |r| is at
  /// least `min_correlation`, and perhaps for some just below it. The rows of `phenotypes` are
  /// orthogonal to the covariates and of unit length.
  virtual void screen_pairs(const ScaledGenotypes& variants, DeviceMatrix<const float> phenotypes,
                            float min_correlation, DeviceMatrix<std::uint32_t> hits) = 0;
};

}  // namespace cellwarp
