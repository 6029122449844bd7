#include "de/covariances.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "de/small_algebra.hpp"
#include "stats/cholesky.hpp"
#include "stats/symmetric_eigen.hpp"

namespace cellwarp::de {
namespace {

constexpr double starting_variance = 0.25;

/// A block as a matrix, with the entries off its diagonal multiplied by `off_diagonal`.
Matrix<double> unpack(const CovarianceBlock& block, std::span<const double> packed,
                      double off_diagonal) {
  Matrix<double> matrix(block.size, block.size);
  for (Index i = 0; i < block.size; ++i) {
    for (Index j = 0; j < block.size; ++j) {
      matrix(i, j) = packed[block.parameter(i, j)] * (i == j ? 1 : off_diagonal);
    }
  }
  return matrix;
}

void pack(const CovarianceBlock& block, const Matrix<double>& matrix, double off_diagonal,
          std::span<double> packed) {
  for (Index i = 0; i < block.size; ++i) {
    for (Index j = 0; j <= i; ++j) {
      packed[block.parameter(i, j)] = matrix(i, j) * (i == j ? 1 : off_diagonal);
    }
  }
}

/// Applies a function to the eigenvalues of a symmetric matrix.
template <class Function>
Matrix<double> map_eigenvalues(const EigenPairs& pairs, const Function& function) {
  Matrix<double> scaled = pairs.vectors;
  for (Index i = 0; i < scaled.rows(); ++i) {
    for (Index j = 0; j < scaled.cols(); ++j) {
      scaled(i, j) *= function(pairs.values[j]);
    }
  }
  return times_transposed(scaled, pairs.vectors);
}

/// Coordinates in which the Hessian of each block is near a multiple of the identity, and in which
/// length is the Frobenius norm, so that projected gradient steps converge quickly.
struct Coordinates {
  /// Row k holds the parameters that one unit of coordinate k stands for.
  Matrix<double> directions;
  std::vector<double> position;

  Coordinates(Blocks blocks, std::span<const double> parameters, std::span<const double> traces)
      : directions(std::ssize(parameters), std::ssize(parameters), 0),
        position(parameters.begin(), parameters.end()) {
    for (const CovarianceBlock& block : blocks) {
      if (block.size == 1) {
        directions(block.first_parameter, block.first_parameter) = 1;
        continue;
      }
      const EigenPairs precision = symmetric_eigen(unpack(block, traces, 0.5));
      const double floor = std::max(1e-8 * precision.values.front(), 1e-30);
      const auto root = [&](double value) { return std::sqrt(std::max(value, floor)); };
      const Matrix<double> whiten = map_eigenvalues(precision, root);
      const Matrix<double> restore =
          map_eigenvalues(precision, [&](double v) { return 1 / root(v); });
      pack(block, congruence(whiten, unpack(block, parameters, 1)), std::numbers::sqrt2, position);
      for (Index k = block.first_parameter; k < block.first_parameter + block.parameters(); ++k) {
        std::vector<double> unit(parameters.size());
        unit[k] = 1;
        pack(block, congruence(restore, unpack(block, unit, 1 / std::numbers::sqrt2)), 1,
             directions.row(k));
      }
    }
  }
};

void project_on_valid(const CovarianceBlock& block, std::span<double> position) {
  if (block.size == 1) {
    position[block.first_parameter] = std::max(0.0, position[block.first_parameter]);
    return;
  }
  const EigenPairs pairs = symmetric_eigen(unpack(block, position, 1 / std::numbers::sqrt2));
  pack(block, map_eigenvalues(pairs, [](double value) { return std::max(0.0, value); }),
       std::numbers::sqrt2, position);
}

/// Gershgorin's bound on the largest eigenvalue of a block's part of the Hessian.
double steepest_curvature(const CovarianceBlock& block, const Matrix<double>& hessian) {
  double largest = 0;
  for (Index k = 0; k < block.parameters(); ++k) {
    double sum = 0;
    for (Index l = 0; l < block.parameters(); ++l) {
      sum += std::abs(hessian(block.first_parameter + k, block.first_parameter + l));
    }
    largest = std::max(largest, sum);
  }
  return largest;
}

/// Projected gradient steps, one block at a time. For a single variance the step is exact.
void climb_by_blocks(Blocks blocks, std::vector<double>& position, std::vector<double> gradient,
                     const Matrix<double>& hessian) {
  constexpr int max_sweeps = 200;
  double total_gain = 0;
  std::vector<double> moved;
  for (int sweep = 0; sweep < max_sweeps; ++sweep) {
    double gain = 0;
    for (const CovarianceBlock& block : blocks) {
      const double curvature = steepest_curvature(block, hessian);
      if (curvature == 0) {
        continue;
      }
      const Index end = block.first_parameter + block.parameters();
      moved = position;
      for (Index k = block.first_parameter; k < end; ++k) {
        moved[k] += gradient[k] / curvature;
      }
      project_on_valid(block, moved);
      for (Index k = block.first_parameter; k < end; ++k) {
        const double step = moved[k] - position[k];
        add_scaled(gradient, -step, hessian.row(k));
        gain += curvature * step * step / 2;
      }
      position.swap(moved);
    }
    total_gain += gain;
    if (gain <= 1e-7 * total_gain + 1e-14) {
      return;
    }
  }
}

}  // namespace

bool factorize_blocks(Blocks blocks, std::span<const double> parameters,
                      std::vector<double>& roots) {
  roots.assign(parameters.begin(), parameters.end());
  bool is_valid = true;
  for (const CovarianceBlock& block : blocks) {
    for (Index j = 0; j < block.size; ++j) {
      double& pivot = roots[block.parameter(j, j)];
      const double rounding = 1e-12 * std::abs(parameters[block.parameter(j, j)]);
      is_valid &= pivot >= -rounding;
      pivot = pivot > rounding ? std::sqrt(pivot) : 0;
      for (Index i = j + 1; i < block.size; ++i) {
        double& entry = roots[block.parameter(i, j)];
        is_valid &= pivot > 0 || entry == 0;
        entry = pivot > 0 ? entry / pivot : 0;
        for (Index k = j + 1; k <= i; ++k) {
          roots[block.parameter(i, k)] -= entry * roots[block.parameter(k, j)];
        }
      }
    }
  }
  return is_valid;
}

bool is_singular(const CovarianceBlock& block, std::span<const double> roots) {
  for (Index j = 0; j < block.size; ++j) {
    if (roots[block.parameter(j, j)] < 1e-4) {
      return true;
    }
  }
  return false;
}

std::vector<double> starting_variances(Blocks blocks) {
  std::vector<double> parameters;
  for (const CovarianceBlock& block : blocks) {
    parameters.resize(parameters.size() + block.parameters());
    for (Index j = 0; j < block.size; ++j) {
      parameters[block.parameter(j, j)] = starting_variance;
    }
  }
  return parameters;
}

std::vector<double> corner_variances(Blocks blocks, Index only_block) {
  std::vector<double> parameters = starting_variances(blocks);
  const Index first = blocks[only_block].first_parameter;
  std::fill_n(parameters.begin(), first, 0.0);
  std::fill(parameters.begin() + first + blocks[only_block].parameters(), parameters.end(), 0.0);
  return parameters;
}

std::vector<double> constrained_newton(Blocks blocks, std::span<const double> parameters,
                                       std::span<const double> gradient,
                                       const Matrix<double>& hessian,
                                       std::span<const double> traces) {
  if (parameters.size() == 1) {
    const double step = hessian(0, 0) > 0 ? gradient[0] / hessian(0, 0) : 0;
    return {std::max(0.0, parameters[0] + step)};
  }
  std::vector<double> result(gradient.begin(), gradient.end());
  const stats::Cholesky factor(hessian);
  factor.solve(result);
  add_scaled(result, 1, parameters);
  std::vector<double> roots;
  if (factorize_blocks(blocks, result, roots)) {
    return result;
  }

  Coordinates coordinates(blocks, parameters, traces);
  const Matrix<double>& directions = coordinates.directions;
  std::vector<double> local_gradient;
  for (Index k = 0; k < directions.rows(); ++k) {
    local_gradient.push_back(dot(directions.row(k), gradient));
  }
  climb_by_blocks(blocks, coordinates.position, local_gradient, congruence(directions, hessian));
  std::ranges::fill(result, 0.0);
  for (Index k = 0; k < directions.rows(); ++k) {
    add_scaled(result, coordinates.position[k], directions.row(k));
  }
  return result;
}

}  // namespace cellwarp::de
