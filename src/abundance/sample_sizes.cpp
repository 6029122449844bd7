#include "abundance/sample_sizes.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "pseudobulk/normalization.hpp"

namespace cellwarp::abundance {
namespace {

/// As many as leave a small sample, the one at the lower quartile, about forty counts in each.
Index region_count(const Matrix<float>& counts) {
  constexpr double counts_per_region = 40;
  constexpr Index most_regions = 200;
  std::vector<double> sizes(counts.cols(), 0);
  for (Index row = 0; row < counts.rows(); ++row) {
    std::ranges::transform(sizes, counts.row(row), sizes.begin(), std::plus());
  }
  const auto quartile = sizes.begin() + counts.cols() / 4;
  std::ranges::nth_element(sizes, quartile);
  return std::clamp(static_cast<Index>(*quartile / counts_per_region), Index{1},
                    std::min(most_regions, counts.rows()));
}

double squared_distance(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < a.size(); ++i) {
    sum += (a[i] - b[i]) * (a[i] - b[i]);
  }
  return sum;
}

}  // namespace

Matrix<double> tmm_log_sizes(const Context& context, const Matrix<float>& counts) {
  Matrix<double> by_sample(counts.cols(), counts.rows());
  std::vector<Library> libraries;
  std::vector<Index> samples;
  for (Index sample = 0; sample < counts.cols(); ++sample) {
    double size = 0;
    for (Index i = 0; i < counts.rows(); ++i) {
      size += by_sample(sample, i) = counts(i, sample);
    }
    if (size > 0) {
      libraries.push_back({by_sample.row(sample), size});
      samples.push_back(sample);
    }
  }
  if (libraries.empty()) {
    fail_input("no neighbourhood holds a cell of the samples; sample a larger share of the cells");
  }
  const std::vector<double> factors = tmm_factors(context, libraries);
  Matrix<double> log_sizes(1, counts.cols(), std::log(no_cells));
  for (std::size_t i = 0; i < samples.size(); ++i) {
    log_sizes(0, samples[i]) = std::log(libraries[i].size * factors[i]);
  }
  return log_sizes;
}

Matrix<double> pooled_log_sizes(const Context& context, const Matrix<float>& counts,
                                MatrixView<const double> points,
                                std::span<const Neighborhood> neighborhoods) {
  const Index regions = region_count(counts);
  Matrix<float> pooled(regions, counts.cols(), 0);
  std::vector<double> distances(regions);
  for (Index row = 0; row < counts.rows(); ++row) {
    for (Index region = 0; region < regions; ++region) {
      const Index centre = neighborhoods[region * counts.rows() / regions].index_cell;
      distances[region] =
          squared_distance(points.row(centre), points.row(neighborhoods[row].index_cell));
    }
    const std::span<float> sums =
        pooled.row(std::ranges::min_element(distances) - distances.begin());
    std::ranges::transform(sums, counts.row(row), sums.begin(), std::plus());
  }
  return tmm_log_sizes(context, pooled);
}

}  // namespace cellwarp::abundance
