#include "de/gene_model.hpp"

#include <algorithm>
#include <cmath>

#include "de/column_moments.hpp"
#include "de/covariances.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {
namespace {

/// The distance between the two values of a column, or 0 if it takes any other number of them.
double binary_range(const Matrix<double>& values, Index column) {
  const double first = values(0, column);
  double second = first;
  for (Index row = 0; row < values.rows(); ++row) {
    const double value = values(row, column);
    if (value != first && value != second) {
      if (second != first) {
        return 0;
      }
      second = value;
    }
  }
  return std::abs(second - first);
}

/// The prior of MAST's bayesglm. `centre` is the row of column means, in the model's terms.
Matrix<double> prior_precision(const Design& design, std::span<const double> centre,
                               std::span<const double> deviations) {
  constexpr double slope_scale = 2.5;
  constexpr double intercept_scale = 10;
  const Index columns = design.values.cols();
  Matrix<double> precision(columns, columns, 0);
  for (Index column = 0; column < columns; ++column) {
    const double range = binary_range(design.values, column);
    const double unit = range > 0 ? range : 2 * deviations[column];
    precision(column, column) = std::pow(unit / slope_scale, 2);
    if (design.has_intercept) {
      add_scaled(precision.row(column), centre[column] / std::pow(intercept_scale, 2), centre);
    }
  }
  return precision;
}

/// Rows that span the null space of the contrast. Where it tests plain coefficients, they are the
/// other coefficients.
Matrix<double> null_space(Matrix<double> contrast) {
  std::vector<Index> pivots;
  for (Index i = 0; i < contrast.rows(); ++i) {
    const std::span<double> row = contrast.row(i);
    const Index pivot =
        std::ranges::max_element(row, {}, [](double x) { return std::abs(x); }) - row.begin();
    scale(row, 1 / row[pivot]);
    for (Index other = 0; other < contrast.rows(); ++other) {
      if (other != i) {
        add_scaled(contrast.row(other), -contrast(other, pivot), row);
      }
    }
    pivots.push_back(pivot);
  }
  Matrix<double> basis(contrast.cols() - contrast.rows(), contrast.cols(), 0);
  Index next = 0;
  for (Index column = 0; column < contrast.cols(); ++column) {
    if (!std::ranges::contains(pivots, column)) {
      basis(next, column) = 1;
      for (Index i = 0; i < contrast.rows(); ++i) {
        basis(next, pivots[i]) = -contrast(i, column);
      }
      ++next;
    }
  }
  return basis;
}

Comparison compare_around(const std::vector<double>& base, std::span<const double> weights) {
  Comparison comparison{base, base};
  for (std::size_t column = 0; column < base.size(); ++column) {
    (weights[column] > 0 ? comparison.to : comparison.from)[column] += std::abs(weights[column]);
  }
  return comparison;
}

}  // namespace

Comparison compare_at_means(const Design& design, std::span<const double> weights) {
  std::vector<double> base = column_means(design.values);
  for (const DesignTerm& term : design.terms) {
    const bool is_tested =
        std::ranges::any_of(term.columns, [&](Index column) { return weights[column] != 0; });
    const bool has_indicators = std::ranges::all_of(
        term.covariates, [&](Index covariate) { return design.covariates[covariate].is_factor(); });
    for (const Index column : term.columns) {
      const bool is_binary = base[column] < 1 && binary_range(design.values, column) == 1;
      base[column] = is_tested && (has_indicators || is_binary) ? 0 : base[column];
    }
  }
  return compare_around(base, weights);
}

Comparison compare_at_zero(const Design& design, std::span<const double> weights) {
  std::vector<double> base(weights.size());
  base[0] = design.has_intercept ? 1 : 0;
  return compare_around(base, weights);
}

GeneModel::GeneModel(const Context& context, const Design& design,
                     const Matrix<double>& design_contrast,
                     const std::vector<Comparison>& design_comparisons, bool has_prior)
    : layout(context, design),
      random(design, layout),
      contrast(design_contrast),
      comparisons(design_comparisons),
      shifts_(design.values.cols()) {
  std::vector<double> means = column_means(design.values);
  std::vector<double> deviations = column_squares(design.values, means);
  for (Index column = 0; column < design.values.cols(); ++column) {
    deviations[column] =
        std::sqrt(deviations[column] / static_cast<double>(design.rows.size() - 1));
    if (design.has_intercept && column > 0 && std::abs(means[column]) > 10 * deviations[column]) {
      shifts_[column] = means[column];
    }
  }
  const auto shift = [&](std::span<double> row) { add_scaled(row, -row[0], shifts_); };
  Matrix<double> columns = layout.fixed;
  for (Index column = 1; column < columns.rows(); ++column) {
    add_scaled(columns.row(column), -shifts_[column], columns.row(0));
  }
  for (Index row = 0; row < contrast.rows(); ++row) {
    shift(contrast.row(row));
  }
  for (Comparison& comparison : comparisons) {
    shift(comparison.from);
    shift(comparison.to);
  }
  shift(means);

  const Matrix<double> kept = null_space(contrast);
  Matrix<double> kept_columns(kept.rows(), layout.local_size(), 0);
  for (Index column = 0; column < kept.rows(); ++column) {
    add_rows(kept_columns.row(column), 1, kept.row(column), columns);
  }
  full_.columns = LocalColumns(std::move(columns), layout.units());
  reduced_.columns = LocalColumns(std::move(kept_columns), layout.units());
  full_with_prior_ = full_;
  reduced_with_prior_ = reduced_;
  if (has_prior) {
    full_with_prior_.prior = prior_precision(design, means, deviations);
    reduced_with_prior_.prior = congruence(kept, full_with_prior_.prior);
  }
}

void GeneModel::describe(const Estimates& estimates, PartResult& part) const {
  part.fitted = true;
  part.log_likelihood = estimates.log_likelihood;
  part.coefficients = estimates.coefficients;
  part.errors.resize(part.coefficients.size());
  for (Index column = 0; column < std::ssize(part.errors); ++column) {
    part.errors[column] = std::sqrt(estimates.covariance(column, column));
    if (part.errors[column] == 0) {
      part.coefficients[column] = part.errors[column] = not_estimated;
    }
  }
  std::vector<double> first_column = shifts_;
  scale(first_column, -1);
  first_column[0] = 1;
  if (!std::isnan(part.errors[0])) {
    part.coefficients[0] = dot(first_column, estimates.coefficients);
    part.errors[0] = std::sqrt(bilinear(first_column, estimates.covariance, first_column));
  }

  std::vector<double> roots;
  factorize_blocks(random.blocks, estimates.variances, roots);
  const double* column_scale = random.column_scales.data();
  for (const CovarianceBlock& block : random.blocks) {
    part.singular |= is_singular(block, roots);
    const auto covariance = [&](Index i, Index j) {
      return estimates.variances[block.parameter(i, j)];
    };
    const auto deviation = [&](Index i) { return std::sqrt(std::max(0.0, covariance(i, i))); };
    for (Index i = 0; i < block.size; ++i) {
      part.spreads.push_back(deviation(i) * std::sqrt(estimates.scale) / *column_scale++);
    }
    for (Index i = 0; i < block.size; ++i) {
      for (Index j = 0; j < i; ++j) {
        part.spreads.push_back(
            std::clamp(covariance(i, j) / (deviation(i) * deviation(j)), -1.0, 1.0));
      }
    }
  }
}

std::vector<std::string> spread_names(const Design& design) {
  std::vector<std::string> names;
  for (const RandomTerm& term : design.random) {
    const auto suffix = [&](std::size_t i) {
      return term.names[i] == "Intercept" ? "" : "." + term.names[i];
    };
    for (std::size_t i = 0; i < term.names.size(); ++i) {
      names.push_back("sd_" + term.label + suffix(i));
    }
    for (std::size_t i = 0; i < term.names.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        names.push_back("cor_" + term.label + (term.names.size() > 2 ? suffix(j) + suffix(i) : ""));
      }
    }
  }
  return names;
}

}  // namespace cellwarp::de
