#pragma once

#include <span>
#include <vector>

#include "eqtl/adjusted_variants.hpp"
#include "eqtl/genome_scan.hpp"

namespace cellwarp::eqtl {

/// Permutations x donors.
Matrix<DonorIndex> draw_permutations(const Context& context, Index count, Index donors,
                                     std::uint64_t seed);
/// Those that tensorQTL draws: NumPy's legacy shuffle on a Mersenne Twister.
Matrix<DonorIndex> draw_tensorqtl_permutations(Index count, Index donors, std::uint32_t seed);

/// A unit's lead, on its way to a result.
struct Lead {
  UnitWindow window;
  /// In the panel, or -1 if nothing could be tested.
  Index variant = -1;
  CisGene result;
};

/// Gene-level p-values by permutation, for the cohorts of one scan.
class PermutationTest {
 public:
  /// Throws InputError if the permutations do not fit the memory budget.
  PermutationTest(const GenomeScan& scan, Index permutations);

  /// Completes the results of the leads that have a variant.
  void test(Index cohort, const AdjustedVariants& variants, std::span<Lead> leads);

 private:
  struct Table {
    Matrix<DonorIndex> permutations;
    DeviceInput<DonorIndex> on_device;
  };

  DeviceMatrix<const DonorIndex> permutations(Index cohort);

  const GenomeScan& scan_;
  Index count_;
  std::vector<Table> tables_;
  /// Otherwise only the cohort in hand has its table.
  bool keeps_all_tables_ = true;
};

}  // namespace cellwarp::eqtl
