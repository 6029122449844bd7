#pragma once

#include <span>

#include "cellwarp/de.hpp"
#include "de/working_model.hpp"

namespace cellwarp::de {

struct ContrastTest {
  /// NaN if the data leave no degrees of freedom.
  double log_p = not_estimated;
  double denominator_df = not_estimated;
  /// For a contrast of one row: the variance of its estimate, and the random effects' share of it.
  double variance = not_estimated;
  double random_share = 0;
};

/// The F test of contrast x beta = 0 in the linear mixed model of `quadratic`. `observations` is as
/// in Criterion, and `variances` is where the search starts.
///
/// The weights come from variances a little above those of restricted maximum likelihood. The
/// estimate's variance is one scoring step from there, which is unbiased (it is Rao's MINQUE). That
/// step may cross 0, since a variance held at 0 makes the test conservative. The degrees of freedom
/// are Satterthwaite's. In a balanced design this is the exact F test of the analysis of variance.
ContrastTest test_contrast(WorkingModel& working, const ModelStructure& model,
                           const Quadratic& quadratic, double observations,
                           std::span<const double> variances, const Matrix<double>& contrast);

}  // namespace cellwarp::de
