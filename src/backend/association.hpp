#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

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

/// A phenotype under many permutations of the donors.
struct PermutedPhenotype {
  /// Centred, and of unit length.
  DeviceSpan<const float> values;
  /// Permutations x donors: permutation b gives donor i the value `values[permutations(b, i)]`.
  DeviceMatrix<const DonorIndex> permutations;
  /// Orthonormal rows that span the intercept and the covariates.
  DeviceMatrix<const float> basis;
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

  /// Permutes the phenotype, projects the covariates out, and raises maxima(w, b) to the largest
  /// r^2 of permutation b with a variant of window w. Accurate to float32. Windows may overlap, and
  /// a variant is scanned once however many hold it.
  virtual void raise_maxima(const ScaledGenotypes& variants, const PermutedPhenotype& phenotype,
                            std::span<const VariantRange> windows, DeviceMatrix<float> maxima) = 0;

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

/// Overlapping windows cut at all their edges, so that each window is a run of disjoint stretches.
struct WindowStretches {
  explicit WindowStretches(std::span<const VariantRange> windows) {
    for (const VariantRange& window : windows) {
      edges.push_back(window.begin);
      edges.push_back(window.end);
    }
    std::ranges::sort(edges);
    edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
    covered.assign(edges.empty() ? 0 : edges.size() - 1, false);
    const auto place = [&](Index edge) { return std::ranges::lower_bound(edges, edge); };
    for (const VariantRange& window : windows) {
      runs.push_back({place(window.begin) - edges.begin(), place(window.end) - edges.begin()});
      std::fill(covered.begin() + runs.back().begin, covered.begin() + runs.back().end, true);
    }
  }

  Index count() const { return std::ssize(covered); }

  /// Stretch s holds the variants `edges[s]` to `edges[s + 1] - 1`.
  std::vector<Index> edges;
  /// False for a gap between windows.
  std::vector<bool> covered;
  /// For each window, its stretches.
  std::vector<VariantRange> runs;
};

}  // namespace cellwarp
