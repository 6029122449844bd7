#include "abundance/test_design.hpp"

#include <algorithm>
#include <numeric>

#include "abundance/dense.hpp"
#include "abundance/geometry.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"

namespace cellwarp::abundance {
namespace {

/// The scaled covariates, recombined so that the last columns' effects are the hypothesis's rows.
Dense recombine(const ScaledDesign& design, const NeighborhoodHypothesis& hypothesis) {
  const Index covariates = design.matrix.cols() - 1;
  Dense weights = mapped(hypothesis.weights);
  OrthonormalRows basis(covariates);
  bool usable = weights.rows() > 0 && weights.cols() == covariates && weights.allFinite();
  for (Index covariate = 0; usable && covariate < covariates; ++covariate) {
    weights.col(covariate) /= design.scalings[covariate].unit;
  }
  for (Index row = 0; usable && row < weights.rows(); ++row) {
    usable = basis.extend(weights.row(row), weights.row(row).norm());
  }
  if (!usable) {
    fail_input("the hypothesis {} needs independent rows of a weight for each of {} covariates",
               in_quotes(hypothesis.name), covariates);
  }
  for (Index covariate = 0; covariate < covariates; ++covariate) {
    basis.extend(Vector::Unit(covariates, covariate), 1);
  }
  Dense combinations(covariates, covariates);
  combinations << basis.rows().bottomRows(covariates - weights.rows()),
      inverse_of_positive(weights * weights.transpose()) * weights;
  return mapped(design.matrix).rightCols(covariates) * combinations.transpose();
}

/// Drops the untested columns that earlier ones span. Nothing if they span a tested one, or if no
/// residual is left. `magnitudes` tells a column that has cancelled out from a small one.
std::optional<TestDesign> assemble(const Dense& base, const Dense& covariates,
                                   const Vector& magnitudes, Index tested) {
  OrthonormalRows basis(base.rows());
  for (Index column = 0; column < base.cols(); ++column) {
    basis.extend(base.col(column), 1);
  }
  TestDesign design = {.tested = tested};
  Dense matrix = base;
  for (Index column = 0; column < covariates.cols(); ++column) {
    if (basis.extend(covariates.col(column), magnitudes[column])) {
      design.effect_per_coefficient = 1 / covariates.col(column).cwiseAbs().maxCoeff();
      matrix.conservativeResize(Eigen::NoChange, matrix.cols() + 1);
      matrix.rightCols(1) = covariates.col(column) * design.effect_per_coefficient;
    } else if (column >= covariates.cols() - tested) {
      return std::nullopt;
    }
  }
  design.matrix = to_matrix(matrix);
  return matrix.rows() > matrix.cols() ? std::optional(design) : std::nullopt;
}

}  // namespace

std::optional<TestDesign> make_test_design(const SampleDesign& design,
                                           const NeighborhoodHypothesis& hypothesis) {
  const Dense covariates = recombine(ScaledDesign(design), hypothesis);
  const Vector magnitudes = covariates.colwise().norm();
  const Index tested = hypothesis.weights.rows();
  const std::vector<Index> donor_of = number_donors(design);
  const Index samples = covariates.rows();
  const Index donors = std::ranges::max(donor_of) + 1;

  Dense indicators = Dense::Zero(samples, donors);
  for (Index sample = 0; sample < samples; ++sample) {
    indicators(sample, donor_of[sample]) = 1;
  }
  if (donors < samples) {
    if (std::optional<TestDesign> within = assemble(indicators, covariates, magnitudes, tested)) {
      within->row_of_sample.resize(samples);
      std::iota(within->row_of_sample.begin(), within->row_of_sample.end(), 0);
      return within;
    }
  }
  const Vector shares = indicators.colwise().sum().cwiseInverse();
  const Dense means = shares.asDiagonal() * (indicators.transpose() * covariates);
  std::optional<TestDesign> between = assemble(Dense::Ones(donors, 1), means, magnitudes, tested);
  if (between) {
    between->row_of_sample = donor_of;
  }
  return between;
}

}  // namespace cellwarp::abundance
