#pragma once

#include <optional>
#include <vector>

#include "cellwarp/walk.hpp"

namespace cellwarp::walking {

struct Tuning {
  /// One for each label set; empty where the default applies.
  std::vector<std::optional<double>> label_weights;
  std::vector<double> filter_strengths;
  std::vector<TuningPoint> points;
};

/// Settles the weights and strengths that were left open, by the homogeneity of flat walks over a
/// sample of cells. One is varied at a time until none improves. `options.graph` must be resolved.
Tuning tune(const Context& context, const WalkData& data, const IntervalIndex& peaks,
            const WalkOptions& options);

}  // namespace cellwarp::walking
