// The fits against dense formulas that know nothing of units, clusters or working models.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "planted_study.hpp"
#include "stats/cholesky.hpp"

namespace cellwarp {
namespace {

using test::PlantedStudy;

enum class Family { gaussian, logistic, negative_binomial };

struct Terms {
  double value;
  double score;
  double weight;
};

Terms cell_terms(Family family, double y, double predictor, double dispersion) {
  if (family == Family::gaussian) {
    const double precision = 1 / (dispersion * dispersion);
    const double residual = y - predictor;
    return {(std::log(precision / (2 * std::numbers::pi)) - precision * residual * residual) / 2,
            precision * residual, precision};
  }
  const double mean = std::exp(predictor);
  if (family == Family::logistic) {
    return {y * predictor - std::log1p(mean), y - mean / (1 + mean), mean / std::pow(1 + mean, 2)};
  }
  const double share = mean / (mean + dispersion);
  return {std::lgamma(y + dispersion) - std::lgamma(dispersion) - std::lgamma(y + 1) +
              y * std::log(share) + dispersion * std::log1p(-share),
          y - (y + dispersion) * share, (y + dispersion) * share * (1 - share)};
}

/// Cells x effects, for effects that are standard normal. Blocks have one or two columns.
Matrix<double> scaled_random_design(const Design& design, const std::vector<double>& spreads) {
  Index effects = 0;
  for (const RandomTerm& term : design.random) {
    effects += term.values.cols() * std::ssize(term.factor.levels);
  }
  Matrix<double> z(design.values.rows(), effects, 0);
  Index first = 0;
  const double* spread = spreads.data();
  for (const RandomTerm& term : design.random) {
    const Index width = term.values.cols();
    for (Index cell = 0; cell < z.rows(); ++cell) {
      double* row = &z(cell, first + width * term.factor.codes[cell]);
      row[0] = spread[0] * term.values(cell, 0);
      if (width == 2) {
        const double correlation = std::isnan(spread[2]) ? 0 : std::clamp(spread[2], -1.0, 1.0);
        row[0] += spread[1] * correlation * term.values(cell, 1);
        row[1] = spread[1] * std::sqrt(1 - correlation * correlation) * term.values(cell, 1);
      }
    }
    first += width * std::ssize(term.factor.levels);
    spread += width == 2 ? 3 : 1;
  }
  return z;
}

/// Laplace's approximation, which is exact for Gaussian data. Cells whose y is NaN are left out.
double laplace(Family family, const Design& design, const std::vector<double>& y,
               const PartResult& part) {
  const Matrix<double> z = scaled_random_design(design, part.spreads);
  std::vector<double> effects(z.cols());
  double value = 0;
  for (int iteration = 0; iteration < 8; ++iteration) {
    Matrix<double> hessian(z.cols(), z.cols(), 0);
    std::vector<double> gradient;
    value = 0;
    for (Index j = 0; j < z.cols(); ++j) {
      hessian(j, j) = 1;
      gradient.push_back(-effects[j]);
      value -= effects[j] * effects[j] / 2;
    }
    for (Index cell = 0; cell < z.rows(); ++cell) {
      double predictor = design.offset.empty() ? 0 : design.offset[cell];
      for (Index j = 0; j < design.values.cols(); ++j) {
        predictor += design.values(cell, j) * part.coefficients[j];
      }
      for (Index j = 0; j < z.cols(); ++j) {
        predictor += z(cell, j) * effects[j];
      }
      const Terms terms =
          std::isnan(y[cell]) ? Terms{} : cell_terms(family, y[cell], predictor, part.dispersion);
      value += terms.value;
      for (Index j = 0; j < z.cols(); ++j) {
        gradient[j] += terms.score * z(cell, j);
        for (Index k = 0; z(cell, j) != 0 && k <= j; ++k) {
          hessian(j, k) += terms.weight * z(cell, j) * z(cell, k);
        }
      }
    }
    const stats::Cholesky factor(hessian);
    value -= factor.log_determinant() / 2;
    factor.solve(gradient);
    std::ranges::transform(effects, gradient, effects.begin(), std::plus());
  }
  return value;
}

void expect_maximum(Family family, const Design& design, const std::vector<double>& y,
                    const PartResult& part) {
  ASSERT_TRUE(part.fitted);
  const double peak = laplace(family, design, y, part);
  EXPECT_NEAR(part.log_likelihood, peak, 1e-3);
  for (const double direction : {-1.0, 1.0}) {
    for (std::size_t j = 0; j < part.coefficients.size(); ++j) {
      PartResult moved = part;
      moved.coefficients[j] += direction * 0.05 * part.errors[j];
      EXPECT_LT(laplace(family, design, y, moved), peak) << "coefficient " << j;
    }
    for (std::size_t j = 0; j < part.spreads.size(); ++j) {
      PartResult moved = part;
      moved.spreads[j] += direction * 0.02;
      EXPECT_LT(laplace(family, design, y, moved), peak + 1e-4) << "spread " << j;
    }
    PartResult moved = part;
    moved.dispersion *= 1 + direction * 0.02;
    EXPECT_LT(laplace(family, design, y, moved), peak + 1e-4) << "dispersion";
  }
}

class MixedLikelihood : public ::testing::TestWithParam<const char*> {
 protected:
  std::vector<double> counts_of(Index gene) const {
    std::vector<double> counts(study_.counts.rows());
    for (Index cell = 0; cell < std::ssize(counts); ++cell) {
      for (Index i = study_.counts.offsets[cell]; i < study_.counts.offsets[cell + 1]; ++i) {
        counts[cell] += study_.counts.indices[i] == gene ? study_.counts.values[i] : 0;
      }
    }
    return counts;
  }

  std::string formula() const {
    return std::string("~ marker + depth * group + score + ") + GetParam();
  }

  Context context_{{.device = "cpu", .threads = 1}};
  PlantedStudy study_{
      {.individuals = 6, .cells_each = 40, .genes = 3, .pool_sd = 0.4, .slope_sd = 0.3}};
};

TEST_P(MixedLikelihood, HurdlePartsAreAtTheirMaxima) {
  const DeFit fit =
      study_.fit(context_, {.formula = formula(), .test = "marker", .force_formula = true})[0];
  const Design design = make_design(context_, Formula(formula()), study_.table());
  for (Index gene = 0; gene < study_.counts.cols; ++gene) {
    std::vector<double> levels = counts_of(gene);
    std::vector<double> detected;
    for (Index cell = 0; cell < std::ssize(levels); ++cell) {
      detected.push_back(levels[cell] > 0 ? 1 : 0);
      const double per_million = 1e6 * levels[cell] / study_.column("n_counts").numbers()[cell];
      levels[cell] = levels[cell] > 0 ? std::log2(1 + per_million) : not_estimated;
    }
    expect_maximum(Family::gaussian, design, levels, fit.genes[gene].expression);
    expect_maximum(Family::logistic, design, detected, fit.genes[gene].detection);
  }
}

TEST_P(MixedLikelihood, NegativeBinomialIsAtItsMaximum) {
  const std::string text = formula() + " + offset(log(n_counts))";
  const DeFit fit = study_.fit(context_, {.formula = text,
                                          .test = "marker",
                                          .model = DeModel::negative_binomial,
                                          .nb_effect = NbEffect::lognormal,
                                          .force_formula = true})[0];
  const Design design = make_design(context_, Formula(text), study_.table());
  for (Index gene = 0; gene < study_.counts.cols; ++gene) {
    expect_maximum(Family::negative_binomial, design, counts_of(gene), fit.genes[gene].expression);
  }
}

INSTANTIATE_TEST_SUITE_P(, MixedLikelihood,
                         ::testing::Values("(1|sample)", "I(score^2) + I(depth^2) + (1|sample)",
                                           "(1|individual/sample)", "(1|individual) + (1|pool)",
                                           "(1 + score|sample)",
                                           "(1 + marker|individual) + (1|pool)",
                                           "(1 + score||sample) + (1|individual)"));

}  // namespace
}  // namespace cellwarp
