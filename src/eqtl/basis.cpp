#include "eqtl/basis.hpp"

#include <cmath>
#include <numeric>

namespace cellwarp::eqtl {
namespace {

/// Text with six digits leaves about 1e-12 of the variance of an exactly collinear variable.
constexpr double collinear_share = 1e-10;
constexpr double constant_share = 1e-24;

}  // namespace

double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
#pragma omp simd simdlen(8) reduction(+ : sum)
  for (std::size_t i = 0; i < a.size(); ++i) {
    sum += a[i] * b[i];
  }
  return sum;
}

void centre(std::span<double> values) {
  const double mean =
      std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
  for (double& value : values) {
    value -= mean;
  }
}

Basis::Basis(Index donors) : donors_(donors), rows_(donors, 1 / std::sqrt(donors)) {}

bool Basis::extend(std::span<const double> covariate) {
  std::vector<double> residual(covariate.begin(), covariate.end());
  if (project_out(residual) == 0) {
    return false;
  }
  // A second pass removes what rounding left along the earlier rows.
  const double length = std::sqrt(project_out(residual));
  for (const double value : residual) {
    rows_.push_back(value / length);
  }
  return true;
}

double Basis::project_out(std::span<double> values) const {
  const double raw_squares = dot(values, values);
  centre(values);
  const double centred_squares = dot(values, values);
  for (Index j = 1; j < rank(); ++j) {
    const std::span<const double> row = rows().row(j);
    const double loading = dot(row, values);
    for (Index i = 0; i < donors_; ++i) {
      values[i] -= loading * row[i];
    }
  }
  const double squares = dot(values, values);
  const bool is_left =
      squares > collinear_share * centred_squares && centred_squares > constant_share * raw_squares;
  return is_left ? squares : 0;
}

}  // namespace cellwarp::eqtl
