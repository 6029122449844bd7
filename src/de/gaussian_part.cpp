#include "de/gaussian_part.hpp"

#include <algorithm>
#include <cmath>

#include "de/covariances.hpp"
#include "stats/bisection.hpp"
#include "stats/gamma_functions.hpp"

namespace cellwarp::de {
namespace {

constexpr double tolerance = 1e-8;

/// The random effects of the term that has most of them among the detected cells.
Index count_detected_effects(const RandomEffects& random, const DetectedSums& sums) {
  std::vector<bool> is_seen(random.size());
  std::vector<Index> by_block(random.parameters + 1);
  for (Index column = 0; column < random.unit_effects.rows(); ++column) {
    for (Index unit = 0; unit < random.unit_effects.cols(); ++unit) {
      const Index effect = random.unit_effects(column, unit);
      if (sums.cells(unit) > 0 && !is_seen[effect]) {
        is_seen[effect] = true;
        ++by_block[random.effects[effect].block.first_parameter];
      }
    }
  }
  return std::ranges::max(by_block);
}

/// Climbs from the working model's last evaluation.
Estimates maximize_likelihood(WorkingModel& working) {
  const bool converged = working.maximize(tolerance);
  if (working.find_other_maximum(1e-4, 0)) {
    working.maximize(tolerance);
  }
  return {.converged = converged && std::isfinite(working.value()),
          .log_likelihood = working.value(),
          .coefficients = working.coefficients(),
          .covariance = working.covariance(false),
          .rank = working.schur().rank(),
          .variances = working.variances(),
          .scale = working.scale()};
}

}  // namespace

TestedFit fit_gaussian_part(const GeneModel& model, const DetectedSums& sums, WorkingModel& working,
                            bool tests) {
  // Unless some cells are left to tell the residual from the random effects, the likelihood has no
  // maximum.
  const Index detected = std::llround(sums.cells());
  const Index effects = count_detected_effects(model.random, sums);
  if (effects > 0 && detected <= effects + model.layout.dimensions) {
    return {};
  }
  const Quadratic quadratic = sums.quadratic();
  const Criterion criterion{.observations = sums.cells()};
  working.load(model.full, quadratic, criterion);
  working.evaluate(starting_variances(model.random.blocks));
  const bool has_residuals = working.scale() * sums.cells() > 1e-12 * sums.squares();
  if (detected - working.schur().rank() <= 1 || !has_residuals) {
    return {};
  }

  TestedFit fit{.full = maximize_likelihood(working)};
  working.load(model.reduced, quadratic, criterion);
  working.evaluate(fit.full.variances);
  fit.reduced = maximize_likelihood(working);
  if (tests && fit.full.converged && fit.full.rank - fit.reduced.rank == model.contrast.rows()) {
    fit.test = test_contrast(working, model.full, quadratic, sums.cells(), fit.full.variances,
                             model.contrast);
  }
  return fit;
}

VariancePrior fit_variance_prior(std::span<const double> squares, std::span<const double> dfs) {
  const auto sum_over_genes = [&](const auto& term) {
    double sum = 0;
    for (std::size_t gene = 0; gene < squares.size(); ++gene) {
      sum += dfs[gene] > 0 ? term(squares[gene] / 2, dfs[gene] / 2) : 0;
    }
    return sum;
  };
  // Each root is that of a derivative, sought on a log scale above MAST's lower bound.
  const auto find_root = [](double highest, const auto& derivative) {
    return std::exp(stats::bisect(std::log(1e-3), std::log(highest), [&](double log_value) {
      return derivative(std::exp(log_value)) > 0;
    }));
  };
  const auto best_rate = [&](double shape) {
    return find_root(1e12, [&](double rate) {
      return sum_over_genes([&](double q, double r) { return (r + shape) * q / (rate + q) - r; });
    });
  };
  const double shape = find_root(1e6, [&](double trial) {
    const double rate = best_rate(trial);
    const double base = stats::digamma(trial);
    return sum_over_genes([&](double q, double r) {
      return stats::digamma(r + trial) - base - std::log1p(q / rate);
    });
  });
  return {.variance = best_rate(shape) / shape, .df = 2 * shape};
}

}  // namespace cellwarp::de
