#pragma once

#include <optional>
#include <span>
#include <vector>

#include "de/normal_equations.hpp"

namespace cellwarp::de {

/// A gene's log-likelihood near a point, to third order in the units' local coefficients.
struct Expansion {
  /// Writes the coefficients of a pass at the point, and rounds the point to what the pass will
  /// see. A logistic model has no `log_size`.
  void request(const CellLayout& layout, std::optional<double> log_size,
               std::span<float> coefficients);
  /// Reads the sums of that pass. `detected` is as in Response.
  void read(const CellLayout& layout, std::span<const double> sums,
            std::span<const double> detected);

  /// The gradient of minus half the log determinant of Laplace's approximation.
  /// `unit_covariances` holds the conditional covariances of the random dimensions, as (j, k) x
  /// units.
  void find_tilt(const CellLayout& layout, const Matrix<double>& unit_covariances,
                 std::vector<double>& tilt) const;

  /// About how fast that gradient changes with the coefficients.
  Matrix<double> find_stiffness(const ModelStructure& model,
                                const Matrix<double>& unit_covariances) const;

  /// With a = b, the squared length of a move in standard errors.
  double weighted_product(std::span<const double> a, std::span<const double> b) const;

  std::vector<double> point;
  Quadratic quadratic;
  /// The sums of the skew channel x units.
  Matrix<double> skews;

 private:
  /// By unit: -1 if the last request turned its signs, else 1.
  std::vector<double> signs_;
};

}  // namespace cellwarp::de
