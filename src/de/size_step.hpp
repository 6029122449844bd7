#pragma once

#include <span>
#include <utility>
#include <vector>

#include "de/cell_layout.hpp"

namespace cellwarp::de {

/// How often each count above 0 occurs in a gene.
class CountHistogram {
 public:
  CountHistogram() = default;
  explicit CountHistogram(std::span<const float> counts);

  /// The sum over cells of log Gamma(k + size) - log Gamma(size) - log k!.
  double log_constant(double size) const;
  /// Its first two derivatives in the size.
  std::pair<double, double> derivatives(double size) const;

 private:
  struct Bin {
    double count;
    double cells;
  };
  std::vector<Bin> bins_;
};

/// A Newton step in the log of the negative binomial's size.
struct SizeStep {
  double step = 0;
  /// The gain in log-likelihood that it should bring.
  double gain = 0;
};

/// `move` is the step that the local coefficients take at the same time.
SizeStep step_log_size(const CellLayout& layout, std::span<const double> sums,
                       const CountHistogram& histogram, double size, std::span<const double> move,
                       const Matrix<double>& unit_covariances);

}  // namespace cellwarp::de
