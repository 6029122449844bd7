#pragma once

// The design as the model sees it, and how it divides the space of samples.

#include <span>
#include <vector>

#include "cellwarp/abundance.hpp"

namespace cellwarp::abundance {

/// A column of 0 and 1 is centred; any other is centred and divided by its standard deviation.
struct ColumnScaling {
  double mean = 0;
  double unit = 1;
  bool is_binary = false;
};

/// A column of ones and the scaled covariates.
struct ScaledDesign {
  /// Throws InputError for a missing value, too few samples, or a column that the others span.
  explicit ScaledDesign(const SampleDesign& design);

  /// A row of the matrix for covariates in their own units, where NaN is the mean.
  std::vector<double> row_for(std::span<const double> covariates) const;

  std::vector<ColumnScaling> scalings;
  /// Samples x columns.
  Matrix<double> matrix;
};

/// Numbers donors in the order of their first samples. Throws InputError for an empty name.
std::vector<Index> number_donors(const SampleDesign& design);

/// A vector over samples is uniquely design * slopes + donor[donor of the sample] + within, with
/// `donor` orthogonal to the between-donor basis and `within` orthogonal to design and donors.
struct SampleParts {
  std::vector<double> donor;
  std::vector<double> within;
};

struct Geometry {
  explicit Geometry(const SampleDesign& samples);

  Index donors() const { return std::ssize(donor_sizes); }
  SampleParts split(std::span<const double> values) const;
  /// Removes from a vector over donors its part in the between-donor basis.
  void remove_between(std::span<double> values) const;
  std::vector<double> regress(std::span<const double> values) const;

  ScaledDesign design;
  std::vector<Index> donor_of;
  std::vector<Index> donor_sizes;
  /// Columns x samples: (X'X)^-1 X'.
  Matrix<double> regression;
  /// The lower Cholesky factor of (X'X)^-1.
  Matrix<double> slope_factor;
  /// Columns x donors: the slopes that a unit effect of each donor passes for.
  Matrix<double> donor_slopes;

  /// Orthonormal rows over donors that span what the design can say of whole donors.
  Matrix<double> between_basis;
  /// For each column, the row of that basis that it is the first to depend on, or -1.
  std::vector<Index> between_row;
  /// Lower triangular: entry (k, j) is slope k of the basis row that column j brings.
  Matrix<double> between_slopes;
  /// Orthonormal rows over samples that span the design less its donor means.
  Matrix<double> within_basis;
  /// Rows of `within_basis` x donors: the donor means of the design vector that gives each row.
  Matrix<double> within_means;
};

}  // namespace cellwarp::abundance
