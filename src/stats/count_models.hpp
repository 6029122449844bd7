#pragma once

#include <span>
#include <vector>

#include "backend/buffer.hpp"
#include "backend/count_regression.hpp"
#include "cellwarp/context.hpp"

namespace cellwarp::stats {

/// Negative-binomial regressions of many rows of counts on one design, on the context's device.
/// The data stay there, and each fit starts from the one before.
class CountModels {
 public:
  /// The shapes are those of `CountRegressions`. The data must outlive this.
  CountModels(const Context& context, MatrixView<const float> counts,
              MatrixView<const double> design, MatrixView<const double> log_offsets);

  std::vector<CountFit> fit(std::span<const double> dispersions);
  /// Rows x columns, of the last fit.
  Matrix<double> coefficients() const;

  /// Rows x grid points: the Cox-Reid adjusted profile log-likelihood, at dispersions that double
  /// from about 1e-4 to 100.
  Matrix<double> dispersion_profiles();

 private:
  Backend& backend_;
  DeviceInput<float> counts_;
  DeviceInput<double> design_;
  DeviceInput<double> log_offsets_;
  DeviceBuffer<double> coefficients_;
  bool fitted_ = false;
};

/// The dispersion at which a row of `dispersion_profiles`, or a mean of rows, is largest.
double best_dispersion(std::span<const double> profile);

}  // namespace cellwarp::stats
