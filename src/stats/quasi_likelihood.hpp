#pragma once

// The quasi-likelihood F test of Lund et al. (2012), for many rows of counts on one design.

#include <vector>

#include "cellwarp/context.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp::stats {

/// All NaN for a row without counts or without residual degrees of freedom.
struct QuasiTest {
  /// Of the design's last column, with an eighth of a count added to keep it finite.
  double coefficient;
  double f;
  double log_p;
};

/// Tests the last `tested` columns of the design, which has full rank and fewer columns than rows.
/// The negative-binomial dispersion follows a trend in the mean count; the variance that is left is
/// estimated for each row, and moderated towards a second trend. Shapes are those of CountModels.
std::vector<QuasiTest> quasi_likelihood_tests(const Context& context,
                                              MatrixView<const float> counts,
                                              MatrixView<const double> design, Index tested,
                                              MatrixView<const double> log_offsets);

}  // namespace cellwarp::stats
