#pragma once

#include <string>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp {

/// One dataset's results, with NaN for a gene that was not tested.
struct GeneEvidence {
  std::vector<std::string> genes;
  std::vector<double> effects;
  std::vector<double> log10_p;
};

/// A gene that both datasets tested.
struct SharedGene {
  /// Its positions in the two.
  Index in_a = 0;
  Index in_b = 0;
  /// Over all the genes that each dataset tested.
  double fdr_a = 0;
  double fdr_b = 0;
};

struct Concordance {
  std::vector<SharedGene> genes;
  Index significant_a = 0;
  Index significant_b = 0;
  Index significant_both = 0;
  /// The overlap that chance would give, and the natural log of the hypergeometric upper tail.
  double expected_both = 0;
  double log_overlap_p = 0;

  /// Genes that are significant in both, by their directions in A and in B.
  Index up_up = 0;
  Index up_down = 0;
  Index down_up = 0;
  Index down_down = 0;
  /// The share of those with equal signs, and its exact 95% interval. NaN if there are none.
  double agreement = 0;
  double agreement_low = 0;
  double agreement_high = 0;
  /// Spearman's correlation of the signed log p-values, over all shared genes.
  double rank_correlation = 0;
  /// The overlap is beyond chance, yet over a tenth of its signs are clearly opposed: the mark of a
  /// random effect at the wrong level.
  bool is_suspect = false;
};

/// Compares the genes that are significant at a false discovery rate of `fdr`. Throws InputError if
/// a gene's name repeats, or if no gene was tested in both.
Concordance concordance(const GeneEvidence& a, const GeneEvidence& b, double fdr = 0.05);

}  // namespace cellwarp
