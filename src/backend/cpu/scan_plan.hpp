#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/association.hpp"
#include "cellwarp/matrix.hpp"
#include "core/parallel.hpp"

// The CPU scores variants against panels of 64 unit vectors that are rounded to int16. A panel has
// one row for each donor, so a variant's scores are a sum of rows, and a plan says which. It picks
// the cheapest of three routes for each variant:
//
//   differences  the scores of a nearby variant in LD, plus and minus a few rows;
//   tables       one look-up for each five donors, in 8-bit tables of all 243 sums of their rows;
//   products     16-bit multiplications, for variants with many fractional dosages.
//
// Sums wrap around, which is harmless when the final score fits. The rows of a panel add to zero,
// so adding a constant to a variant changes nothing, and counting the other allele changes only the
// sign.

namespace cellwarp::cpu {

inline constexpr Index panel_width = 64;
inline constexpr Index donors_per_table = 5;
inline constexpr Index table_rows = 243;
inline constexpr Index tables_per_key = 4;
inline constexpr Index keys_per_pass = 2;
inline constexpr Index tables_per_pass = tables_per_key * keys_per_pass;
inline constexpr Index donors_per_pass = donors_per_table * tables_per_pass;
/// The weights of the product route are at most 1, with this many binary places.
inline constexpr int product_weight_bits = 14;
inline constexpr Index product_tile_rows = 4;

struct DifferenceStep {
  std::int32_t row;
  /// An earlier row, or `ScanPlan::size()` for a row of zeros.
  std::int32_t parent;
  std::int32_t added;
  std::int32_t removed;
};

/// What rounding a dosage, or the mean that fills a missing call, to a whole number left over.
struct Remainder {
  DonorIndex donor;
  /// With 15 binary places.
  std::int16_t weight;
};

struct RemainderStep {
  std::int32_t row;
  std::int32_t count;
};

/// How to score a run of variants, each into its own row.
struct ScanPlan {
  Index size() const { return std::ssize(variants); }

  /// For a panel rounded at some scale, scale * |r| <= |score| * gain + margin.
  float margin(Index row, float table_slack) const {
    return gains[row] * (slacks[row] + table_shares[row] * table_slack);
  }

  Index donors = 0;
  /// The variant of each row.
  std::vector<Index> variants;

  Array<float> gains;
  /// A bound on the error of each row's score.
  Array<float> slacks;
  /// 1 for a row that also has the error of the tables, from its own route or from its parent's.
  Array<float> table_shares;
  /// No score exceeds this times the scale.
  float longest_variant = 0;

  std::vector<DifferenceStep> differences;
  /// For each step in turn, the donors to add and then those to remove.
  Array<DonorIndex> difference_donors;

  std::vector<std::int32_t> table_targets;
  /// For each pass, the keys of each target: a 16-bit offset for each table, in 8-byte units.
  Matrix<std::uint64_t> table_keys;

  std::vector<RemainderStep> remainder_steps;
  std::vector<Remainder> remainders;

  std::vector<std::int32_t> product_targets;
  /// Targets x donors, padded with zeros to whole tiles and to whole pairs of donors.
  Matrix<std::int16_t> product_weights;
};

class LinkedVariants;

/// Plans the scan of `members`, which increase, in runs whose scores stay in the cache.
std::vector<ScanPlan> plan_scan(Workers workers, const LinkedVariants& linked,
                                std::span<const Index> members);

}  // namespace cellwarp::cpu
