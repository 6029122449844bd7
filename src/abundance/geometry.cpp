#include "abundance/geometry.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "abundance/dense.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp::abundance {
namespace {

ColumnScaling scaling_of(const SampleDesign& design, Index covariate) {
  const Vector values = mapped(design.values).col(covariate);
  for (Index sample = 0; sample < values.size(); ++sample) {
    if (!std::isfinite(values[sample])) {
      fail_input("sample {} has no finite value of {}; fill it in or leave the sample out",
                 in_quotes(design.samples[sample]), in_quotes(design.covariates[covariate]));
    }
  }
  if (values.minCoeff() == values.maxCoeff()) {
    fail_input("the design has deficient rank: {} is {} in every sample; drop it from the formula",
               in_quotes(design.covariates[covariate]), values[0]);
  }
  const double mean = values.mean();
  if ((values.array() == 0 || values.array() == 1).all()) {
    return {.mean = mean, .is_binary = true};
  }
  const auto degrees = static_cast<double>(values.size() - 1);
  return {mean, std::sqrt((values.array() - mean).square().sum() / degrees)};
}

void require_full_rank(const SampleDesign& design, const Matrix<double>& matrix) {
  const Dense x = mapped(matrix);
  OrthonormalRows basis(x.rows());
  for (Index column = 0; column < x.cols(); ++column) {
    if (basis.extend(x.col(column), x.col(column).norm())) {
      continue;
    }
    const Dense earlier = x.leftCols(column);
    const Vector weights =
        inverse_of_positive(earlier.transpose() * earlier) * (earlier.transpose() * x.col(column));
    std::vector<std::string> involved;
    for (Index other = 1; other < column; ++other) {
      if (std::abs(weights[other]) > 1e-6) {
        involved.push_back(design.covariates[other - 1]);
      }
    }
    fail_input("the design has deficient rank: {} follows from {}; drop one from the formula",
               in_quotes(design.covariates[column - 1]), list_some(involved));
  }
}

Vector donor_means(const Geometry& geometry, const Vector& values) {
  Vector means = Vector::Zero(geometry.donors());
  for (Index sample = 0; sample < values.size(); ++sample) {
    const Index donor = geometry.donor_of[sample];
    means[donor] += values[sample] / static_cast<double>(geometry.donor_sizes[donor]);
  }
  return means;
}

/// Fills in the within-donor basis, and returns a basis of the between-donor vectors.
OrthonormalRows divide_columns(Geometry& geometry) {
  const Dense x = mapped(geometry.design.matrix);
  OrthonormalRows within(x.rows());
  OrthonormalRows between(geometry.donors());
  Dense within_means(x.cols(), geometry.donors());
  for (Index column = 0; column < x.cols(); ++column) {
    Vector means = donor_means(geometry, x.col(column));
    const Vector deviations = x.col(column) - means(geometry.donor_of);
    const Index known = within.count();
    means -= within_means.topRows(known).transpose() * (within.rows() * deviations);
    if (within.extend(deviations, x.col(column).norm())) {
      within_means.row(known) = means / within.rows().row(known).dot(deviations);
    } else {
      between.extend(means, means.norm());
    }
  }
  geometry.within_basis = to_matrix(within.rows());
  geometry.within_means = to_matrix(within_means.topRows(within.count()));
  return between;
}

/// Turns the basis so that each column's slope depends on at most one row more than earlier ones.
void triangulate_between(Geometry& geometry, const OrthonormalRows& between) {
  const Dense slopes = mapped(geometry.donor_slopes) * between.rows().transpose() * between.rows();
  const Index columns = slopes.rows();
  OrthonormalRows turned(geometry.donors());
  geometry.between_slopes = Matrix<double>(columns, columns, 0);
  for (Index column = 0; column < columns; ++column) {
    const bool is_new = turned.extend(slopes.row(column), slopes.norm());
    geometry.between_row.push_back(is_new ? turned.count() - 1 : -1);
    for (Index later = column; is_new && later < columns; ++later) {
      geometry.between_slopes(later, column) =
          slopes.row(later).dot(turned.rows().row(turned.count() - 1));
    }
  }
  geometry.between_basis = to_matrix(turned.rows());
}

}  // namespace

ScaledDesign::ScaledDesign(const SampleDesign& design) {
  const Index samples = std::ssize(design.samples);
  const Index covariates = std::ssize(design.covariates);
  if (covariates > 0 && (design.values.rows() != samples || design.values.cols() != covariates)) {
    fail_input("the design has {} x {} values for {} samples and {} covariates",
               design.values.rows(), design.values.cols(), samples, covariates);
  }
  if (samples <= covariates + 1) {
    fail_input("{} samples are too few for the intercept and {}; at least {} are needed", samples,
               list_some(design.covariates), covariates + 2);
  }
  for (Index covariate = 0; covariate < covariates; ++covariate) {
    scalings.push_back(scaling_of(design, covariate));
  }
  matrix = Matrix<double>(samples, covariates + 1, 1);
  for (Index sample = 0; covariates > 0 && sample < samples; ++sample) {
    std::ranges::copy(row_for(design.values.row(sample)), matrix.row(sample).begin());
  }
  require_full_rank(design, matrix);
}

std::vector<double> ScaledDesign::row_for(std::span<const double> covariates) const {
  std::vector<double> row = {1};
  for (std::size_t i = 0; i < covariates.size(); ++i) {
    const double value = covariates[i];
    row.push_back(std::isnan(value) ? 0 : (value - scalings[i].mean) / scalings[i].unit);
  }
  return row;
}

std::vector<Index> number_donors(const SampleDesign& design) {
  const std::vector<std::string>& names = design.donors.empty() ? design.samples : design.donors;
  if (names.size() != design.samples.size()) {
    fail_input("there are {} donor names for {} samples", names.size(), design.samples.size());
  }
  std::unordered_map<std::string_view, Index> numbers;
  std::vector<Index> donor_of;
  for (const std::string& name : names) {
    if (name.empty()) {
      fail_input("sample {} has no donor; fill it in or leave the sample out",
                 in_quotes(design.samples[donor_of.size()]));
    }
    donor_of.push_back(numbers.try_emplace(name, std::ssize(numbers)).first->second);
  }
  return donor_of;
}

Geometry::Geometry(const SampleDesign& samples)
    : design(samples), donor_of(number_donors(samples)) {
  const Dense x = mapped(design.matrix);
  const Dense covariance = inverse_of_positive(x.transpose() * x);
  regression = to_matrix(covariance * x.transpose());
  slope_factor = to_matrix(lower_cholesky(covariance));

  donor_sizes.assign(*std::ranges::max_element(donor_of) + 1, 0);
  donor_slopes = Matrix<double>(x.cols(), donors(), 0);
  for (Index sample = 0; sample < x.rows(); ++sample) {
    ++donor_sizes[donor_of[sample]];
    for (Index column = 0; column < x.cols(); ++column) {
      donor_slopes(column, donor_of[sample]) += regression(column, sample);
    }
  }
  triangulate_between(*this, divide_columns(*this));
}

SampleParts Geometry::split(std::span<const double> values) const {
  Vector donor = donor_means(*this, mapped(values));
  Vector within = mapped(values) - donor(donor_of);
  const Vector along_design = mapped(within_basis) * within;
  within -= mapped(within_basis).transpose() * along_design;
  donor -= mapped(within_means).transpose() * along_design;
  SampleParts parts = {to_vector(donor), to_vector(within)};
  remove_between(parts.donor);
  return parts;
}

void Geometry::remove_between(std::span<double> values) const {
  Eigen::Map<Vector> vector(values.data(), std::ssize(values));
  const Vector along = mapped(between_basis) * vector;
  vector -= mapped(between_basis).transpose() * along;
}

std::vector<double> Geometry::regress(std::span<const double> values) const {
  return to_vector(mapped(regression) * mapped(values));
}

}  // namespace cellwarp::abundance
