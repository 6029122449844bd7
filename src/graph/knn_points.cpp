#include "graph/knn_points.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/fail.hpp"
#include "core/parallel.hpp"

namespace cellwarp {
namespace {

constexpr Index points_per_task = 4096;
/// Points whose largest coordinate is within this many powers of two of 1 are left unscaled.
constexpr int max_plain_exponent = 160;

/// The largest absolute coordinate, or infinity if one is not finite.
template <class T>
double magnitude(std::span<const T> point) {
  T largest = 0;
  T poison = 0;  // x * 0 is NaN unless x is finite
  const T* values = point.data();
#pragma omp simd reduction(max : largest) reduction(+ : poison)
  for (std::size_t j = 0; j < point.size(); ++j) {
    largest = std::abs(values[j]) > largest ? std::abs(values[j]) : largest;
    poison += values[j] * 0;
  }
  return poison == 0 ? largest : HUGE_VAL;
}

/// Such as "2 of 50 points (row 3 'AAC', row 9 'GGT')", with rows counted from 1.
std::string name_points(const Array<double>& magnitudes, double marker, const KnnOptions& options) {
  constexpr Index max_examples = 3;
  std::string examples;
  Index count = 0;
  for (Index i = 0; i < std::ssize(magnitudes); ++i) {
    if (magnitudes[i] == marker && ++count <= max_examples) {
      examples += fmt::format("{}row {}", count > 1 ? ", " : "", i + 1);
      examples += i < std::ssize(options.names) ? fmt::format(" '{}'", options.names[i]) : "";
    }
  }
  return fmt::format("{} of {} points ({}{})", count, magnitudes.size(), examples,
                     count > max_examples ? ", ..." : "");
}

template <class T>
void check_points(MatrixView<const T> points, const Array<double>& magnitudes,
                  const KnnOptions& options) {
  if (const auto bad = std::ranges::find(magnitudes, HUGE_VAL); bad != magnitudes.end()) {
    const std::span<const T> point = points.row(bad - magnitudes.begin());
    const auto value = std::ranges::find_if(point, [](T x) { return !std::isfinite(x); });
    fail_input(
        "a coordinate is missing or infinite in {}; the first is {} in dimension {}. Remove these "
        "points or compute their coordinates again",
        name_points(magnitudes, HUGE_VAL, options), std::isnan(*value) ? "NaN" : "infinite",
        value - point.begin() + 1);
  }
  if (options.metric == Metric::cosine && std::ranges::count(magnitudes, 0.0) > 0) {
    fail_input(
        "every coordinate is zero in {}, so they have no cosine distance. Remove these points or "
        "use the Euclidean metric",
        name_points(magnitudes, 0, options));
  }
}

/// Dividing by the largest coordinate first keeps the squares in range, and gives multiples of one
/// point the same bits.
void scale_to_unit_length(std::span<double> point, double largest) {
  double square = 0;
  for (double& coordinate : point) {
    coordinate /= largest;
    square += coordinate * coordinate;
  }
  const double shrink = 1 / std::sqrt(square);
  for (double& coordinate : point) {
    coordinate *= shrink;
  }
}

}  // namespace

template <class T>
SearchPoints::SearchPoints(const Context& context, MatrixView<const T> points,
                           const KnnOptions& options)
    : metric_(options.metric) {
  Array<double> magnitudes(points.rows);
  parallel_ranges(context, points.rows, points_per_task, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      magnitudes[i] = magnitude(points.row(i));
    }
  });
  check_points(points, magnitudes, options);

  std::frexp(std::ranges::max(magnitudes), &exponent_);
  if (std::abs(exponent_) <= max_plain_exponent) {
    exponent_ = 0;
  }
  if constexpr (std::is_same_v<T, double>) {
    if (metric_ == Metric::euclidean && exponent_ == 0) {
      borrowed_ = points;
      return;
    }
  }

  copy_ = Matrix<double>(points.rows, points.cols);
  parallel_ranges(context, points.rows, points_per_task, [&](Index begin, Index end, int) {
    for (Index i = begin; i < end; ++i) {
      const std::span<double> point = copy_.row(i);
      std::ranges::copy(points.row(i), point.begin());
      if (metric_ == Metric::cosine) {
        scale_to_unit_length(point, magnitudes[i]);
      } else if (exponent_ != 0) {
        std::ranges::transform(point, point.begin(),
                               [&](double x) { return std::ldexp(x, -exponent_); });
      }
    }
  });
}

template SearchPoints::SearchPoints(const Context&, MatrixView<const float>, const KnnOptions&);
template SearchPoints::SearchPoints(const Context&, MatrixView<const double>, const KnnOptions&);

void SearchPoints::restore_distances(const Context& context, Matrix<double>& squares) const {
  parallel_ranges(context, squares.rows(), points_per_task, [&](Index begin, Index end, int) {
    const std::span<double> values(&squares(begin, 0), (end - begin) * squares.cols());
    const auto apply = [&](auto change) { std::ranges::transform(values, values.begin(), change); };
    if (metric_ == Metric::cosine) {
      apply([](double square) { return square / 2; });
    } else if (exponent_ == 0) {
      apply([](double square) { return std::sqrt(square); });
    } else {
      apply([&](double square) { return std::ldexp(std::sqrt(square), exponent_); });
    }
  });
}

}  // namespace cellwarp
