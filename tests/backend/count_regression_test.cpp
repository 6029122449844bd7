#include "backend/count_regression.hpp"

#include <cmath>

#include "backend/buffer.hpp"
#include "core/random_matrix.hpp"
#include "stats/cholesky.hpp"
#include "support/devices.hpp"

namespace cellwarp::test {
namespace {

struct Problem {
  Matrix<float> counts;
  Matrix<double> design;
  Matrix<double> log_offsets;
  std::vector<double> dispersions;
};

Problem random_problem(Index rows, Index samples, Index columns, Index offset_rows) {
  Random random(rows, samples);
  Problem problem = {Matrix<float>(rows, samples),
                     random_normal_matrix<double>(samples, columns, random.fork(1)),
                     random_normal_matrix<double>(offset_rows, samples, random.fork(2))};
  for (Index sample = 0; sample < samples; ++sample) {
    problem.design(sample, 0) = 1;
  }
  for (Index row = 0; row < rows; ++row) {
    const double level = std::pow(10, 0.5 + static_cast<double>(row % 5));
    for (float& count : problem.counts.row(row)) {
      count = static_cast<float>(std::floor(level * std::exp(random.normal())));
    }
    problem.dispersions.push_back(std::pow(10, 1.0 - static_cast<double>(row % 4)));
  }
  return problem;
}

struct Naive {
  CountFit fit = {};
  /// The length of a further scoring step, in standard errors.
  double distance = 0;
};

Naive evaluate_naively(const Problem& problem, Index row, std::span<const double> coefficients) {
  const Index columns = problem.design.cols();
  const double size = 1 / problem.dispersions[row];
  Naive naive;
  Matrix<double> information(columns, columns, 0);
  std::vector<double> score(columns, 0);
  for (Index sample = 0; sample < problem.design.rows(); ++sample) {
    const std::span<const double> x = problem.design.row(sample);
    double predictor = problem.log_offsets(row % problem.log_offsets.rows(), sample);
    for (Index i = 0; i < columns; ++i) {
      predictor += x[i] * coefficients[i];
    }
    const double mean = std::exp(predictor);
    const double y = problem.counts(row, sample);
    const double own = y > 0 ? y * std::log(y) : 0;
    naive.fit.deviance +=
        2 * (own - y * predictor - (y + size) * std::log((y + size) / (mean + size)));
    naive.fit.log_likelihood += std::lgamma(y + size) - std::lgamma(size) + size * std::log(size) +
                                y * predictor - (y + size) * std::log(mean + size) - own + y;
    for (Index i = 0; i < columns; ++i) {
      score[i] += x[i] * size * (y - mean) / (mean + size);
      for (Index j = 0; j < columns; ++j) {
        information(i, j) += x[i] * x[j] * mean * size / (mean + size);
      }
    }
  }
  const stats::Cholesky factor(information);
  naive.fit.log_determinant = factor.log_determinant();
  factor.solve_lower(score);
  for (const double part : score) {
    naive.distance = std::hypot(naive.distance, part);
  }
  return naive;
}

class CountRegression : public DeviceTest {
 protected:
  std::vector<CountFit> fit(const Problem& problem, Matrix<double>& coefficients,
                            const CountFitOptions& options = {}) {
    const auto counts = to_device(backend(), problem.counts);
    const auto design = to_device(backend(), problem.design);
    const auto log_offsets = to_device(backend(), problem.log_offsets);
    const auto dispersions = to_device(backend(), problem.dispersions);
    const auto estimates = to_device(backend(), coefficients);
    const DeviceBuffer<CountFit> fits(backend(), problem.counts.rows());
    backend().primitives<CountRegressionPrimitives>().fit(
        {counts.matrix(), design.matrix(), log_offsets.matrix(), dispersions.span()}, options,
        estimates.matrix(), fits.span());
    coefficients = to_host(backend(), estimates.matrix());
    const Array<CountFit> results = to_host(backend(), fits.span());
    return {results.begin(), results.end()};
  }
};

void expect_close(const CountFit& fit, const CountFit& naive) {
  EXPECT_NEAR(fit.deviance, naive.deviance, 1e-7 * (1 + naive.deviance));
  EXPECT_NEAR(fit.log_likelihood, naive.log_likelihood, 1e-7 * (1 - naive.log_likelihood));
  EXPECT_NEAR(fit.log_determinant, naive.log_determinant, 1e-5);
}

TEST_P(CountRegression, FindsTheMaximumOnAwkwardShapes) {
  for (const auto& [rows, samples, columns, offset_rows] :
       {std::array<Index, 4>{0, 5, 2, 1}, {1, 3, 1, 1}, {37, 19, 3, 37}, {70, 41, 9, 1}}) {
    const Problem problem = random_problem(rows, samples, columns, offset_rows);
    Matrix<double> coefficients(rows, columns, std::nan(""));
    const std::vector<CountFit> fits = fit(problem, coefficients);
    for (Index row = 0; row < rows; ++row) {
      SCOPED_TRACE(::testing::Message() << "row " << row << " of " << rows);
      const Naive naive = evaluate_naively(problem, row, coefficients.row(row));
      EXPECT_TRUE(fits[row].converged);
      EXPECT_LT(naive.distance, 1e-6);
      EXPECT_EQ(fits[row].residual_degrees, samples - columns);
      expect_close(fits[row], naive.fit);
    }
  }
}

TEST_P(CountRegression, ReachesTheSameFitFromAFarStart) {
  const Problem problem = random_problem(21, 15, 3, 1);
  Matrix<double> cold(21, 3, 0);
  Matrix<double> warm(21, 3, -8);
  fit(problem, cold);
  fit(problem, warm, {.warm_start = true});
  for (Index i = 0; i < cold.size(); ++i) {
    EXPECT_NEAR(warm.values()[i], cold.values()[i], 1e-7);
  }
}

TEST_P(CountRegression, OnlyEvaluatesWithoutSteps) {
  const Problem problem = random_problem(9, 12, 2, 9);
  const Matrix<double> start(9, 2, 0.5);
  Matrix<double> coefficients = start;
  const std::vector<CountFit> fits = fit(problem, coefficients, {true, 0});
  EXPECT_EQ(coefficients, start);
  for (Index row = 0; row < 9; ++row) {
    EXPECT_FALSE(fits[row].converged);
    expect_close(fits[row], evaluate_naively(problem, row, start.row(row)).fit);
  }
}

TEST_P(CountRegression, AGroupWithoutCountsLosesItsDegreesOfFreedom) {
  Problem problem = {
      Matrix<float>(2, 6, 0), Matrix<double>(6, 2, 1), Matrix<double>(1, 6, 0), {0, 0.2}};
  for (Index sample = 0; sample < 3; ++sample) {
    problem.design(sample, 1) = 0;
    problem.counts(0, sample) = static_cast<float>(4 + sample);
  }
  Matrix<double> coefficients(2, 2, 0);
  const std::vector<CountFit> fits = fit(problem, coefficients);
  EXPECT_TRUE(fits[0].converged && fits[1].converged);
  EXPECT_NEAR(coefficients(0, 0), std::log(5), 1e-7);
  EXPECT_LT(coefficients(0, 1), -12);
  EXPECT_NEAR(fits[0].deviance, 2 * (4 * std::log(0.8) + 6 * std::log(1.2)), 1e-5);
  EXPECT_EQ(fits[0].residual_degrees, 2);
  EXPECT_EQ(fits[1].residual_degrees, 0);
}

INSTANTIATE_ON_ALL_DEVICES(CountRegression);

}  // namespace
}  // namespace cellwarp::test
