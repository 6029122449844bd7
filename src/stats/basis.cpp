#include "stats/basis.hpp"

#include <array>
#include <cmath>
#include <numeric>

namespace cellwarp::stats {
namespace {

/// Text with six digits leaves about 1e-12 of the variance of an exactly collinear variable.
constexpr double collinear_share = 1e-10;
constexpr double constant_share = 1e-24;

}  // namespace

double dot(std::span<const double> a, std::span<const double> b) {
  // Separate sums keep the additions independent, so that they fill the vector units.
  constexpr std::size_t lanes = 16;
  std::array<double, lanes> sums{};
  const std::size_t whole = a.size() / lanes * lanes;
  for (std::size_t first = 0; first < whole; first += lanes) {
#pragma omp simd
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      sums[lane] += a[first + lane] * b[first + lane];
    }
  }
  for (std::size_t i = whole; i < a.size(); ++i) {
    sums[0] += a[i] * b[i];
  }
  return std::reduce(sums.begin(), sums.end());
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
#pragma GCC unroll 4
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] -= loading * row[i];
    }
  }
  const double squares = dot(values, values);
  const bool is_left =
      squares > collinear_share * centred_squares && centred_squares > constant_share * raw_squares;
  return is_left ? squares : 0;
}

}  // namespace cellwarp::stats
