#pragma once

#include <vector>

#include "backend/cpu/neighbors/partition.hpp"
#include "backend/neighbor_lists.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp::cpu {

struct Recall {
  /// The share of true neighbours found for the sampled points. One miss is added to the count, so
  /// that a sample never claims an exact search.
  double mean = 0;
  /// Two standard errors lower.
  double lower_bound = 0;
};

/// The exact neighbours of a random sample of points, against which a search is measured.
class RecallSample {
 public:
  RecallSample(Workers workers, DeviceMatrix<const double> points, Index k);

  Recall measure(const NeighborLists& found) const;

 private:
  PointSet sample_;
  /// The squared distance from each sampled point to its true k-th neighbour.
  std::vector<double> limits_;
};

}  // namespace cellwarp::cpu
