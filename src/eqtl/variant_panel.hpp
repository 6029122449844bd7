#pragma once

#include <span>
#include <vector>

#include "backend/association.hpp"
#include "backend/buffer.hpp"
#include "cellwarp/eqtl.hpp"

namespace cellwarp::eqtl {

/// A variant in a block that someone else holds. One of the two rows is null.
struct StoredVariant {
  const Variant* variant;
  const Call* calls;
  const Dosage* dosages;
  /// Its number in this pass over the genotypes.
  Index ordinal;
};

/// Variants of one chromosome, in order, for the donors of one cohort.
class VariantPanel {
 public:
  /// `columns` says where each donor is in the stored rows.
  VariantPanel(const Context& context, std::span<const StoredVariant> stored,
               std::span<const Index> columns);

  Index size() const { return std::ssize(variants_); }
  Index donors() const { return donors_; }
  const std::vector<TestedVariant>& variants() const { return variants_; }
  Index ordinal(Index variant) const { return ordinals_[variant]; }
  /// About its mean. Exactly 0 for a constant variant.
  double squares(Index variant) const { return squares_[variant]; }
  double mean(Index variant) const { return means_[variant]; }
  /// Its values less its mean, with 0 where it is missing.
  std::vector<double> centred(Index variant) const;

  /// The variants from position `first` to `last`.
  VariantRange between(Index first, Index last) const;

  /// Removes the variants whose flag is 0. Call it before `on_device`.
  void keep(std::span<const char> flags);

  /// Uploads the genotypes on the first call.
  const DeviceGenotypes& on_device() const;

 private:
  struct Upload {
    DeviceInput<Call> calls;
    DeviceInput<Dosage> dosages;
    DeviceInput<double> means;
    DeviceGenotypes view;
  };

  void load(Index row, const StoredVariant& stored, std::span<const Index> columns, bool in_order);

  Backend* backend_;
  Index donors_;
  std::vector<TestedVariant> variants_;
  std::vector<Index> ordinals_;
  std::vector<double> means_;
  std::vector<double> squares_;
  Matrix<Call> calls_;
  Matrix<Dosage> dosages_;
  mutable std::optional<Upload> upload_;
};

/// Whether a frequency reaches a threshold of the minor allele, with room for rounding.
inline bool reaches_maf(double af, double min_maf) {
  return min_maf == 0 || std::min(af, 1 - af) >= min_maf - 1e-12;
}

}  // namespace cellwarp::eqtl
