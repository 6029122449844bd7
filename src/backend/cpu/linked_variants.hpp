#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/cpu/rounded_variants.hpp"

namespace cellwarp::cpu {

/// The variant whose scores are the best start for another's.
struct Parent {
  /// Stands for a variant without any copy of the minor allele.
  static constexpr std::int32_t none = -1;

  std::int32_t place = none;
  /// The allele copies in which the two differ.
  std::int32_t distance = 0;
};

/// The variants that a scan can use, as numbered members, each with its nearest earlier one. This
/// is most of the work of a plan, and serves every phenotype.
class LinkedVariants {
 public:
  LinkedVariants(Workers workers, const ScaledGenotypes& input);

  const ScaledGenotypes& input() const { return input_; }
  Index variant(Index member) const { return variants_[member]; }
  /// The first member that is not before `variant`.
  Index member_from(Index variant) const;
  const RoundedVariants& rounded() const { return rounded_; }
  /// Its place is a member.
  Parent parent(Index member) const { return parents_[member]; }
  /// An earlier member with the very same values, or `Parent::none`.
  Index original(Index member) const;

  /// The nearest of those just before `members[row]`. Its place is a row of `members`.
  Parent nearest_before(std::span<const Index> members, Index row) const;

 private:
  ScaledGenotypes input_;
  std::vector<Index> variants_;
  RoundedVariants rounded_;
  std::vector<Parent> parents_;
};

}  // namespace cellwarp::cpu
