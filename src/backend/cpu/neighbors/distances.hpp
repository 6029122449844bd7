#pragma once

#include <cstdint>
#include <span>

#include "backend/device_view.hpp"
#include "cellwarp/matrix.hpp"

// Squared Euclidean distances in floating point: float64 for results, float32 for k-means.

namespace cellwarp::cpu {

struct PointPair {
  std::int32_t first;
  std::int32_t second;
};

/// squares[i] = |origin - points[members[i]]|^2.
void squares_from(const double* origin, DeviceMatrix<const double> points,
                  std::span<const std::int32_t> members, double* squares);

/// squares[i] = |points[firsts[pairs[i].first]] - points[seconds[pairs[i].second]]|^2. The bits are
/// those of `squares_from`, whichever point comes first.
void squares_of_pairs(DeviceMatrix<const double> points, const std::int32_t* firsts,
                      const std::int32_t* seconds, std::span<const PointPair> pairs,
                      double* squares);

/// Lowers gaps[i] to |sample[i] - centre|^2 where that is less, and returns the sum of the gaps.
double shrink_gaps(MatrixView<const float> sample, const float* centre, float* gaps);

/// Labels points with the nearest of some centres.
class CentreFinder {
 public:
  explicit CentreFinder(MatrixView<const float> centres);
  void label(MatrixView<const float> points, std::int32_t* labels) const;

 private:
  /// A padded column for each centre: its coordinates, then half its squared norm.
  Matrix<float> columns_;
};

}  // namespace cellwarp::cpu
