#pragma once

#include <span>
#include <vector>

#include "cellwarp/matrix.hpp"
#include "core/parallel.hpp"

namespace cellwarp {

/// One donor's counts of all genes, and their sum, which must be positive.
struct Library {
  std::span<const double> counts;
  double size = 0;
};

/// Scale factors by the trimmed mean of M-values (Robinson and Oshlack 2010), with edgeR's
/// defaults. Their geometric mean is 1.
std::vector<double> tmm_factors(Workers workers, std::span<const Library> libraries);

/// Replaces each row's values by the normal quantiles of rank / (n + 1). Ties share their mean
/// rank. A row with a missing value stays as it is.
void inverse_normal_transform(Workers workers, MatrixView<double> values);

}  // namespace cellwarp
