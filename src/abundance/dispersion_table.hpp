#pragma once

#include "cellwarp/matrix.hpp"

namespace cellwarp::abundance {

/// Each leaf's saturated log-likelihood (every mean equal to its count) as a cubic spline in
/// log phi, up to a constant. It holds all the gamma functions of the likelihood, and its large
/// terms cancel here, in float64, so that what remains is safe in float32.
struct DispersionTable {
  static constexpr float first_knot = -12;
  static constexpr float knots_per_unit = 4;
  /// The first and the last piece are straight, and continue beyond the knots.
  static constexpr Index pieces = 144;
  static constexpr Index terms = 4;

  DispersionTable() = default;
  /// `counts` is samples x leaves.
  explicit DispersionTable(const Matrix<double>& counts);

  /// Leaves x (pieces x terms): powers of the distance from the piece's knot, in knot spacings.
  Matrix<float> coefficients;
};

}  // namespace cellwarp::abundance
