#pragma once

#include <vector>

#include "backend/association.hpp"
#include "backend/buffer.hpp"
#include "core/random.hpp"

namespace cellwarp::doctor {

struct AssociationShape {
  Index variants;
  Index donors;
  Index permutations = 70;
  /// The share of donors that a variant does not copy from the variant before it.
  double novelty = 0.05;
  double missing_share = 0;
  /// The share of dosages that are no whole number. With 0, the genotypes are hard calls.
  double fractional_share = 0;
};

/// Seeded input for the association primitives, on the host and on a device.
class AssociationCase {
 public:
  AssociationCase(Backend& backend, const AssociationShape& shape, Random random);

  ScaledGenotypes variants() const;
  /// `PermutationScan::raise_maxima` for the phenotype `values`.
  void raise_maxima(Backend& backend, std::span<const VariantRange> windows,
                    DeviceMatrix<float> maxima) const;

  /// What the primitives see: variants x donors, centred.
  Matrix<double> centred;
  std::vector<float> scales;
  /// The intercept and two covariates.
  Matrix<float> basis;
  std::vector<float> values;
  Matrix<DonorIndex> permutations;

 private:
  void draw_genotypes(Backend& backend, const AssociationShape& shape, Random random);
  void scale_variants();

  DeviceBuffer<Call> calls_;
  DeviceBuffer<Dosage> dosages_;
  DeviceBuffer<double> means_;
  DeviceBuffer<float> scales_;
  DeviceBuffer<float> basis_;
  DeviceBuffer<float> values_;
  DeviceBuffer<DonorIndex> permutations_;
};

}  // namespace cellwarp::doctor
