#pragma once

// Hotspot's null models as plain float64 loops over dense values.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "cellwarp/matrix.hpp"
#include "cellwarp/null_model.hpp"

namespace cellwarp::test {

using Vector = std::vector<double>;

inline constexpr NullModel all_null_models[] = {NullModel::danb, NullModel::bernoulli,
                                                NullModel::normal, NullModel::none};

inline double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

inline double total(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

inline Vector dense_row(SparseView matrix, Index row) {
  Vector values(matrix.cols, 0);
  for (Index entry = matrix.offsets[row]; entry < matrix.offsets[row + 1]; ++entry) {
    values[matrix.indices[entry]] = matrix.values[entry];
  }
  return values;
}

struct Line {
  double intercept;
  double slope;

  double at(double x) const { return intercept + slope * x; }
};

inline Line least_squares(const Vector& x, const Vector& y) {
  const double n = static_cast<double>(x.size());
  const bool varies = std::ranges::min(x) < std::ranges::max(x);
  const double slope =
      varies ? (dot(x, y) - total(x) * total(y) / n) / (dot(x, x) - total(x) * total(x) / n) : 0;
  return {(total(y) - slope * total(x)) / n, slope};
}

inline Vector danb_residuals(Vector x, const Vector& depth) {
  const double share = total(x) / total(depth);
  double squares = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    squares += std::pow(x[i] - share * depth[i], 2);
  }
  const double theta = share * share * dot(depth, depth) / (squares - total(x));
  const double size = theta < 0 ? 1e9 : std::max(theta, 1e-10);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double mean = share * depth[i];
    x[i] = mean > 0 ? (x[i] - mean) / std::sqrt(mean * (1 + mean / size)) : 0;
  }
  return x;
}

inline Vector bernoulli_residuals(Vector x, Vector depth) {
  std::ranges::transform(depth, depth.begin(), [](double u) { return std::log10(u); });
  Vector sorted = depth;
  std::ranges::sort(sorted);
  Vector edges;
  for (int j = 0; j <= 30; ++j) {
    const double place = static_cast<double>(sorted.size() - 1) * j / 30;
    edges.push_back(
        std::lerp(sorted[std::floor(place)], sorted[std::ceil(place)], place - std::floor(place)));
  }
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  if (edges.size() == 1) {
    edges.push_back(edges[0]);
  }

  Vector centers;
  Vector log_odds;
  for (std::size_t bin = 1; bin < edges.size(); ++bin) {
    double detected = 1;
    double missed = 1;
    for (std::size_t i = 0; i < x.size(); ++i) {
      if ((depth[i] > edges[bin - 1] || bin == 1) && depth[i] <= edges[bin]) {
        ++(x[i] > 0 ? detected : missed);
      }
    }
    centers.push_back((edges[bin - 1] + edges[bin]) / 2);
    log_odds.push_back(std::log(detected / missed));
  }
  const Line line = least_squares(centers, log_odds);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double mean = 1 / (1 + std::exp(-line.at(depth[i])));
    x[i] = ((x[i] > 0 ? 1 : 0) - mean) / std::sqrt(mean * (1 - mean));
  }
  return x;
}

inline Vector normal_residuals(Vector x, const Vector& depth) {
  const Line line = least_squares(depth, x);
  for (std::size_t i = 0; i < x.size(); ++i) {
    x[i] -= line.at(depth[i]);
  }
  const double deviation = std::sqrt(dot(x, x) / static_cast<double>(x.size()));
  for (double& value : x) {
    value /= deviation;
  }
  return x;
}

/// Zeros for a constant gene.
inline Vector naive_residuals(NullModel model, const Vector& values, const Vector& depth) {
  if (std::ranges::min(values) == std::ranges::max(values)) {
    return Vector(values.size(), 0);
  }
  switch (model) {
    case NullModel::danb:
      return danb_residuals(values, depth);
    case NullModel::bernoulli:
      return bernoulli_residuals(values, depth);
    case NullModel::normal:
      return normal_residuals(values, depth);
    case NullModel::none:
      break;
  }
  return values;
}

/// (A + A') y, without the diagonal of A.
inline Vector naive_graph_product(SparseView directed, const Vector& y) {
  Vector product(y.size(), 0);
  for (Index i = 0; i < directed.rows; ++i) {
    for (Index entry = directed.offsets[i]; entry < directed.offsets[i + 1]; ++entry) {
      const Index j = directed.indices[entry];
      if (j != i) {
        product[i] += directed.values[entry] * y[j];
        product[j] += directed.values[entry] * y[i];
      }
    }
  }
  return product;
}

/// The error allowed against a reference: absolute below 1 and relative above.
inline double scaled(double tolerance, double expected) {
  return tolerance * std::max(1.0, std::abs(expected));
}

}  // namespace cellwarp::test
