#pragma once

#include <span>
#include <vector>

#include "eqtl/pair_model.hpp"
#include "eqtl/permutation_test.hpp"

namespace cellwarp::eqtl {

/// A cohort's panel, with the model to fit on it.
struct FittedPanel {
  Index cohort;
  const PairModel& model;
  const VariantPanel& panel;
  const std::string& chromosome;
};

/// The best pair of each window. Where ACAT is used, also its gene's p-value.
std::vector<Lead> find_leads(const GenomeScan& scan, const FittedPanel& input,
                             std::span<const UnitWindow> windows);

/// `find_leads`, and their permutation test where that is used.
std::vector<Lead> test_units(const GenomeScan& scan, PermutationTest& permutations,
                             const FittedPanel& input, std::span<const UnitWindow> windows);

/// The whole cis pass. `genes` of each study are in the order of its cohort's units.
CisResult run_cis(GenomeScan& scan);

/// A second pass, over the eGenes of `result` alone.
void scan_egenes(
    GenomeScan& scan, const std::string& stage, const CisResult& result,
    const std::function<void(Index cohort, const AdjustedVariants&, const UnitWindow&)>& visit);

/// The largest p-value of an eGene, or NaN if there is none.
PValue largest_significant(const StudyResult& study);

}  // namespace cellwarp::eqtl
