#pragma once

#include <optional>
#include <vector>

#include "cellwarp/neighborhoods.hpp"

namespace cellwarp::abundance {

/// A regression in which a hypothesis says that the last columns have no effect.
struct TestDesign {
  /// For each sample, the row that its cells are added to.
  std::vector<Index> row_of_sample;
  Matrix<double> matrix;
  Index tested = 0;
  /// The last coefficient times this is the last row of the hypothesis times the effects.
  double effect_per_coefficient = 1;
};

/// The samples of one donor are not independent. So with repeated measures, a hypothesis about
/// changes within donors gets a column for each donor, and any other is tested on the donors' sums.
/// Nothing if it can be tested neither way.
std::optional<TestDesign> make_test_design(const SampleDesign& design,
                                           const NeighborhoodHypothesis& hypothesis);

}  // namespace cellwarp::abundance
