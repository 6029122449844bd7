#include "eqtl/interaction_model.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "stats/cholesky.hpp"

namespace cellwarp::eqtl {
namespace {

constexpr Index max_variables = 20;

MatrixView<const double> as_rows(const std::vector<double>& values, Index cols) {
  return {values.data(), std::ssize(values) / cols, cols};
}

/// v' M v for a square matrix stored by rows.
double quadratic_form(std::span<const double> matrix, std::span<const double> v) {
  double sum = 0;
  for (std::size_t a = 0; a < v.size(); ++a) {
    sum += v[a] * std::inner_product(v.begin(), v.end(), &matrix[a * v.size()], 0.0);
  }
  return sum;
}

}  // namespace

InteractionDesign::InteractionDesign(const Context& context, const Cohort& cohort)
    : variables(cohort.select(cohort.study().interactions)),
      basis(cohort.basis()),
      duals(variables) {
  if (count() == 0 || count() > max_variables) {
    fail_input("mode interaction needs from 1 to {} interaction variables, not {}", max_variables,
               count());
  }
  const std::vector<std::string>& names = cohort.study().interactions.names;
  Basis among_themselves(cohort.size());
  for (Index j = 0; j < count(); ++j) {
    if (!among_themselves.extend(variables.row(j))) {
      throw InputError(cohort.about(fmt::format(
          "the interaction variable {} is constant in the analysed donors, or collinear with the "
          "others. Remove it",
          in_quotes(names[j]))));
    }
    means.push_back(std::reduce(variables.row(j).begin(), variables.row(j).end()) / cohort.size());
    centre(variables.row(j));
    basis.extend(variables.row(j));
  }
  for (Index j = 0; j < count(); ++j) {
    Basis others = cohort.basis();
    for (Index other = 0; other < count(); ++other) {
      if (other != j) {
        others.extend(variables.row(other));
      }
    }
    const double squares = others.project_out(duals.row(j));
    std::ranges::for_each(duals.row(j),
                          [&](double& value) { value = squares > 0 ? value / squares : NAN; });
    if (squares == 0) {
      context.notice(cohort.about(fmt::format(
          "the interaction variable {} is among the covariates, so its own effect is NA",
          in_quotes(names[j]))));
    }
  }
  const Index df = cohort.size() - basis.rank() - 1 - count();
  if (df < 1) {
    throw InputError(cohort.about(
        fmt::format("{} donors leave no degree of freedom for an interaction. Use fewer covariates",
                    cohort.size())));
  }
  test = stats::StudentT(static_cast<double>(df));
}

InteractionModel::InteractionModel(const Context& context, const Cohort& cohort,
                                   const InteractionDesign& design, const VariantPanel& panel)
    : context_(context),
      cohort_(cohort),
      design_(design),
      panel_(panel),
      inverses_(panel.size(), width() * width(), NAN),
      dual_products_(panel.size(), design.count() * width()) {
  for (Index j = 0; j < design.count(); ++j) {
    dual_squares_.push_back(dot(design.duals.row(j), design.duals.row(j)));
  }
  constexpr Index variants_per_call = 4096;
  for (Index begin = 0; begin < panel.size(); begin += variants_per_call) {
    prepare({begin, std::min(panel.size(), begin + variants_per_call)});
  }
}

/// Appends the vector, then the vector times each variable.
void InteractionModel::append_multiples(std::span<const double> vector,
                                        std::vector<double>& rows) const {
  rows.insert(rows.end(), vector.begin(), vector.end());
  for (Index j = 0; j < design_.count(); ++j) {
    std::ranges::transform(vector, design_.variables.row(j), std::back_inserter(rows),
                           std::multiplies());
  }
}

void InteractionModel::prepare(VariantRange range) {
  const Index donors = cohort_.size();
  const Index rank = design_.basis.rank();
  std::vector<double> linear;
  std::vector<double> quadratic;
  for (Index j = 0; j < rank; ++j) {
    append_multiples(design_.basis.rows().row(j), linear);
  }
  append_multiples(std::vector<double>(donors, 1), quadratic);
  for (Index j = 0; j < design_.count(); ++j) {
    append_multiples(design_.duals.row(j), linear);
    append_multiples(design_.variables.row(j), quadratic);
  }
  const Matrix<double> loadings =
      genotype_products(context_, panel_, range, as_rows(linear, donors));
  const Matrix<double> moments =
      genotype_products(context_, panel_, range, as_rows(quadratic, donors), GenotypePower::second);

  parallel_ranges(context_, range.size(), 256, [&](Index begin, Index end, int) {
    Matrix<double> system(width(), width());
    stats::Cholesky factor;
    for (Index v = begin; v < end; ++v) {
      bool is_defined = true;
      for (Index a = 0; a < width(); ++a) {
        for (Index b = 0; b < width(); ++b) {
          system(a, b) = moments(a * width() + b, v);
          for (Index j = 0; j < rank; ++j) {
            system(a, b) -= loadings(j * width() + a, v) * loadings(j * width() + b, v);
          }
        }
        is_defined = is_defined && system(a, a) > undefined_share * moments(a * width() + a, v);
      }
      factor.factorize(system, undefined_share);
      if (is_defined && factor.rank() == width()) {
        std::ranges::copy(factor.inverse().values(), &inverses_(range.begin + v, 0));
      }
      for (Index i = 0; i < dual_products_.cols(); ++i) {
        // The product's column is made from the centred genotype; the model's is not.
        const bool is_own_product = i % width() == i / width() + 1;
        dual_products_(range.begin + v, i) =
            loadings(rank * width() + i, v) + (is_own_product ? panel_.mean(range.begin + v) : 0);
      }
    }
  });
}

void InteractionModel::fit(PhenotypeFits& fits) const {
  std::vector<double> vectors;
  std::vector<double> squares;
  Matrix<double> plain_slopes(fits.size(), design_.count());
  for (Index i = 0; i < fits.size(); ++i) {
    std::vector<double> values = cohort_.values(fits.pairs[i].phenotype);
    for (Index j = 0; j < design_.count(); ++j) {
      plain_slopes(i, j) = dot(design_.duals.row(j), values);
    }
    squares.push_back(design_.basis.project_out(values));
    append_multiples(values, vectors);
  }
  const Matrix<double> products =
      genotype_products(context_, panel_, fits.span, as_rows(vectors, cohort_.size()));
  for_each_piece(context_, fits, [&](Index i, VariantRange piece) {
    std::vector<double> own(width());
    std::vector<double> scratch(width());
    for (Index v = piece.begin; v < piece.end; ++v) {
      for (Index a = 0; a < width(); ++a) {
        own[a] = products(i * width() + a, v - fits.span.begin);
      }
      if (squares[i] > 0 && !std::isnan(inverses_(v, 0))) {
        fit_pair(v, own, squares[i], plain_slopes.row(i), scratch,
                 fits.pairs[i].effects.row(v - fits.pairs[i].first_variant));
      }
    }
  });
}

void InteractionModel::fit_pair(Index variant, std::span<const double> products, double squares,
                                std::span<const double> plain_slopes, std::span<double> slopes,
                                std::span<Effect> effects) const {
  const Index count = design_.count();
  const std::span<const double> inverse = inverses_.row(variant);
  const auto times = [](std::span<const double> a, const double* b) {
    return std::inner_product(a.begin(), a.end(), b, 0.0);
  };
  for (Index a = 0; a < width(); ++a) {
    slopes[a] = times(products, &inverse[a * width()]);
  }
  // In an exact fit, the floor keeps rounding error in the other terms from looking significant.
  const double variance =
      std::max(1e-14 * squares, squares - times(products, slopes.data())) / design_.test.df();
  const auto effect = [&](double slope, double variance_factor) {
    const double se = std::sqrt(variance * variance_factor);
    return Effect{slope, se, {design_.test.log_p(slope / se)}};
  };

  // The genotype's effect is reported where the variables are 0, not at their means.
  std::array<double, max_variables + 1> at_zero;
  at_zero[0] = 1;
  for (Index j = 0; j < count; ++j) {
    at_zero[j + 1] = -design_.means[j];
  }
  const std::span<const double> contrast(at_zero.data(), width());
  effects[0] = effect(times(contrast, slopes.data()), quadratic_form(inverse, contrast));
  for (Index j = 0; j < count; ++j) {
    const std::span<const double> overlap =
        dual_products_.row(variant).subspan(j * width(), width());
    if (!std::isnan(plain_slopes[j])) {
      effects[1 + j] = effect(plain_slopes[j] - times(overlap, slopes.data()),
                              dual_squares_[j] + quadratic_form(inverse, overlap));
    }
    effects[1 + count + j] = effect(slopes[j + 1], inverse[(j + 1) * (width() + 1)]);
  }
}

}  // namespace cellwarp::eqtl
