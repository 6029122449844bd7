#pragma once

#include <stdexcept>

#include "backend/backend.hpp"
#include "backend/device_view.hpp"

namespace cellwarp {

/// Negative-binomial regressions that share a design: one for each row of `counts`, with
/// log mean = log offset + design * coefficients, and variance = mean + dispersion * mean^2.
struct CountRegressions {
  /// Rows x samples. Not negative; they need not be whole.
  DeviceMatrix<const float> counts;
  /// Samples x columns, with entries of about unit size.
  DeviceMatrix<const double> design;
  /// One row for all regressions, or one for each.
  DeviceMatrix<const double> log_offsets;
  /// One for each row; 0 is Poisson.
  DeviceSpan<const double> dispersions;
};

struct CountFitOptions {
  /// Whether the coefficients hold a starting point.
  bool warm_start = false;
  /// With 0 and a warm start, the fits are only evaluated.
  int max_steps = 100;
};

struct CountFit {
  double deviance;
  /// Up to a term in the counts alone.
  double log_likelihood;
  /// Of X'WX, with W = mean / (1 + dispersion * mean). Cox and Reid subtract half of it.
  double log_determinant;
  /// The samples less the columns, without zeros that are fitted exactly and the columns they use.
  double residual_degrees;
  bool converged;
};

class CountRegressionPrimitives : public Primitives {
 public:
  /// A penalty of this times half the squared coefficients keeps them finite where a whole group of
  /// samples has no counts.
  static constexpr double ridge = 1e-8;

  /// Maximum likelihood by Newton's method, in float64. `coefficients` is rows x columns.
  virtual void fit(const CountRegressions& regressions, const CountFitOptions& options,
                   DeviceMatrix<double> coefficients, DeviceSpan<CountFit> fits) = 0;
};

/// Throws std::logic_error if the shapes disagree.
inline void check_shapes(const CountRegressions& regressions, DeviceMatrix<double> coefficients,
                         DeviceSpan<CountFit> fits) {
  const Index rows = regressions.counts.rows();
  const Index samples = regressions.counts.cols();
  const DeviceMatrix<const double> offsets = regressions.log_offsets;
  const bool agree = regressions.design.rows() == samples && offsets.cols() == samples &&
                     (offsets.rows() == 1 || offsets.rows() == rows) &&
                     regressions.dispersions.size() == rows && fits.size() == rows &&
                     coefficients.rows() == rows &&
                     coefficients.cols() == regressions.design.cols();
  if (!agree) {
    throw std::logic_error("the shapes of a count regression disagree");
  }
}

}  // namespace cellwarp
