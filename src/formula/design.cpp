#include <algorithm>
#include <cmath>

#include "cellwarp/formula.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/text.hpp"
#include "formula/factors.hpp"
#include "formula/variables.hpp"
#include "stats/cholesky.hpp"

namespace cellwarp {
namespace {

using formula::Term;
using formula::TermList;
using formula::Values;

/// A product of numeric variables and indicators of levels.
struct ColumnRecipe {
  std::string name;
  /// The position of its term, or -1 for the intercept.
  Index term = -1;
  std::vector<std::pair<const Values*, std::int32_t>> parts;

  double at(Index row) const {
    double product = 1;
    for (const auto& [values, level] : parts) {
      const Covariate& covariate = values->covariate;
      product *=
          covariate.is_factor() ? covariate.factor.codes[row] == level : values->numbers[row];
    }
    return product;
  }
};

/// R's rule: a factor leaves out its reference level if the term without it is already spanned.
bool has_margin(const TermList& list, Index term, Index variable, bool constant_is_spanned) {
  Term margin = list.terms[term];
  std::erase(margin, variable);
  const auto holds_margin = [&](const Term& other) { return std::ranges::includes(other, margin); };
  return margin.empty() ? constant_is_spanned
                        : std::any_of(list.terms.begin(), list.terms.begin() + term, holds_margin);
}

/// Multiplies each recipe by each column of a variable. Earlier variables vary fastest, as in R.
std::vector<ColumnRecipe> extend(const std::vector<ColumnRecipe>& recipes, const Values& values,
                                 bool skips_reference) {
  const Covariate& covariate = values.covariate;
  const Index first = covariate.is_factor() && skips_reference ? 1 : 0;
  const Index end = covariate.is_factor() ? std::ssize(covariate.factor.levels) : 1;
  if (std::ssize(recipes) * (end - first) > Design::max_columns) {
    fail_input(
        "{} has {} levels, which takes its term past the limit of {} columns; if it holds numbers, "
        "store them as numbers, and if it names samples, write (1|{})",
        in_quotes(covariate.name), end, Design::max_columns, covariate.name);
  }
  std::vector<ColumnRecipe> extended;
  for (Index level = first; level < end; ++level) {
    for (ColumnRecipe recipe : recipes) {
      recipe.name += (recipe.name.empty() ? "" : ":") + covariate.name;
      recipe.name += covariate.is_factor() ? covariate.factor.levels[level] : "";
      recipe.parts.emplace_back(&values, static_cast<std::int32_t>(level));
      extended.push_back(std::move(recipe));
    }
  }
  return extended;
}

/// The sums of squares and products of the columns. With an intercept, each other column is first
/// shifted by its first value, so that a large mean costs no precision.
Matrix<double> gram_matrix(const Matrix<double>& values, bool has_intercept) {
  const Index columns = values.cols();
  Matrix<double> gram(columns, columns, 0);
  std::vector<double> shifted(columns);
  for (Index row = 0; row < values.rows(); ++row) {
    for (Index i = 0; i < columns; ++i) {
      shifted[i] = values(row, i) - (has_intercept && i > 0 ? values(0, i) : 0);
      for (Index j = 0; shifted[i] != 0 && j <= i; ++j) {
        gram(i, j) += shifted[i] * shifted[j];
      }
    }
  }
  return gram;
}

/// The columns that a dependent column is a combination of.
std::vector<std::string> sources_of(Index column, const Matrix<double>& gram,
                                    const std::vector<ColumnRecipe>& recipes, double tolerance) {
  std::vector<double> weights(gram.row(column).begin(), gram.row(column).begin() + column);
  stats::Cholesky(gram.view().row_range(0, column).col_range(0, column), tolerance).solve(weights);
  std::vector<std::string> sources;
  for (Index j = 0; j < column; ++j) {
    if (weights[j] * weights[j] * gram(j, j) > tolerance * gram(column, column)) {
      sources.push_back(recipes[j].name);
    }
  }
  return sources;
}

void report_missing(const Context& context, const formula::Variables& variables, Index all_rows,
                    const DesignOptions& options) {
  const Index left_out = all_rows - std::ssize(variables.rows());
  if (variables.rows().empty()) {
    fail_input("none of the {} {} has every column of the formula (missing: {})", all_rows,
               options.row_noun, variables.missing());
  }
  if (left_out > 0 && options.report) {
    context.count_dropped(options.row_noun + "_missing_covariates", left_out);
    context.notice(fmt::format("left out {} of {} {} for missing values: {}", left_out, all_rows,
                               options.row_noun, variables.missing()));
  }
}

class DesignBuilder {
 public:
  DesignBuilder(const Context& context, const Formula& formula, const ColumnTable& table,
                const DesignOptions& options)
      : context_(context),
        syntax_(formula.syntax()),
        options_(options),
        variables_(formula, table) {
    design_.rows = variables_.rows();
    report_missing(context, variables_, table.rows, options);
  }

  Design build() && {
    add_fixed_terms();
    for (const Index variable : syntax_.offsets) {
      const std::vector<double> part = variables_.as_numbers(syntax_.variables[variable], options_);
      design_.offset.resize(part.size());
      std::ranges::transform(design_.offset, part, design_.offset.begin(), std::plus());
    }
    for (const formula::RandomSyntax& term : syntax_.random) {
      add_random_term(term);
    }
    for (const auto& [column, level] : options_.references) {
      require_covariate(column);
    }
    report_types();
    return std::move(design_);
  }

 private:
  void notice(const std::string& message) const {
    if (options_.report) {
      context_.notice(message);
    }
  }

  void report_types() const {
    std::string types;
    for (const auto& [variable, values] : values_) {
      const std::vector<std::string>& levels = values.covariate.factor.levels;
      types += (types.empty() ? "" : "; ") + values.covariate.name;
      types += levels.empty() ? " is numeric"
                              : fmt::format(" is a factor with {} levels, reference {}",
                                            levels.size(), in_quotes(levels.front()));
    }
    if (!types.empty()) {
      notice("covariates: " + types);
    }
  }

  void require_covariate(const std::string& column) const {
    for (const auto& [variable, values] : values_) {
      if (values.covariate.is_factor() &&
          syntax_.variables[variable].steps.front().column == column) {
        return;
      }
    }
    fail_input("a reference level is given for {}, which is no covariate of the formula {}",
               in_quotes(column), in_quotes(syntax_.text));
  }

  const Values& values_of(Index variable) {
    if (!values_.contains(variable)) {
      values_.emplace(variable, variables_.as_covariate(syntax_.variables[variable], options_));
    }
    return values_.at(variable);
  }

  std::vector<ColumnRecipe> recipes_of(const TermList& list) {
    std::vector<ColumnRecipe> recipes;
    if (list.intercept) {
      recipes.push_back({"Intercept"});
    }
    bool constant_is_spanned = list.intercept;
    for (Index term = 0; term < std::ssize(list.terms); ++term) {
      std::vector<ColumnRecipe> products = {{.term = term}};
      for (const Index variable : list.terms[term]) {
        const Values& values = values_of(variable);
        products = extend(products, values, has_margin(list, term, variable, constant_is_spanned));
        constant_is_spanned |= values.covariate.is_factor() && list.terms[term].size() == 1;
      }
      recipes.insert(recipes.end(), products.begin(), products.end());
      if (std::ssize(recipes) > Design::max_columns) {
        fail_input("the formula has more than the limit of {} columns", Design::max_columns);
      }
    }
    return recipes;
  }

  Matrix<double> fill(const std::vector<ColumnRecipe>& recipes) const {
    const Index rows = std::ssize(design_.rows);
    const Index bytes = rows * std::ssize(recipes) * Index{sizeof(double)};
    if (bytes > context_.memory_available()) {
      fail_input("a design of {} {} and {} columns takes {}; raise --memory or drop a term", rows,
                 options_.row_noun, recipes.size(), format_bytes(bytes));
    }
    Matrix<double> values(rows, std::ssize(recipes));
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < values.cols(); ++column) {
        values(row, column) = recipes[column].at(row);
      }
    }
    return values;
  }

  std::vector<ColumnRecipe> without_dependent(const std::vector<ColumnRecipe>& recipes) {
    constexpr double tolerance = 1e-10;
    const Matrix<double> gram = gram_matrix(fill(recipes), design_.has_intercept);
    const stats::Cholesky factor(gram, tolerance);
    std::vector<ColumnRecipe> kept;
    for (Index column = 0; column < gram.rows(); ++column) {
      if (factor.keeps(column)) {
        kept.push_back(recipes[column]);
        continue;
      }
      design_.dropped.push_back(recipes[column].name);
      constexpr std::size_t explained_at_most = 20;
      if (design_.dropped.size() <= explained_at_most) {
        const std::vector<std::string> sources = sources_of(column, gram, recipes, tolerance);
        notice(
            fmt::format("dropped the column {}, which is {}", in_quotes(recipes[column].name),
                        sources.empty() ? "constant" : "collinear with " + list_some(sources, 5)));
      }
    }
    if (options_.report && !design_.dropped.empty()) {
      context_.count_dropped("design_columns", std::ssize(design_.dropped));
    }
    return kept;
  }

  Index covariate_position(Index variable) {
    const Covariate& covariate = values_of(variable).covariate;
    const auto known = std::ranges::find(design_.covariates, covariate.name, &Covariate::name);
    const Index position = known - design_.covariates.begin();
    if (known == design_.covariates.end()) {
      design_.covariates.push_back(covariate);
    }
    return position;
  }

  std::string name_of(const Term& term) const {
    std::string name;
    for (const Index variable : term) {
      name += (name.empty() ? "" : ":") + syntax_.variables[variable].name;
    }
    return name;
  }

  void add_fixed_terms() {
    design_.has_intercept = syntax_.fixed.intercept;
    const std::vector<ColumnRecipe> recipes = without_dependent(recipes_of(syntax_.fixed));
    if (recipes.empty()) {
      fail_input("the formula {} has no column to fit", in_quotes(syntax_.text));
    }
    design_.values = fill(recipes);
    for (const Term& term : syntax_.fixed.terms) {
      design_.terms.push_back({name_of(term)});
      for (const Index variable : term) {
        design_.terms.back().covariates.push_back(covariate_position(variable));
      }
    }
    for (const ColumnRecipe& recipe : recipes) {
      if (recipe.term >= 0) {
        design_.terms[recipe.term].columns.push_back(std::ssize(design_.names));
      }
      design_.names.push_back(recipe.name);
    }
    if (const std::optional<Index> repeat = find_repeat(design_.names)) {
      fail_input("two columns of the design are both called {}; rename a column or a level",
                 in_quotes(design_.names[*repeat]));
    }
  }

  /// Where each sample has its own name, donor:sample is just sample.
  Covariate groups_of(const Term& term) const {
    Covariate groups;
    for (const Index position : term) {
      const formula::Variable& variable = syntax_.variables[position];
      Factor factor = variables_.as_groups(variable);
      if (!groups.is_factor() || formula::refines(factor, groups.factor)) {
        groups = {variable.name, std::move(factor)};
      } else if (!formula::refines(groups.factor, factor)) {
        groups = {groups.name + ":" + variable.name, formula::cross(groups.factor, factor)};
      }
    }
    return groups;
  }

  void add_random_term(const formula::RandomSyntax& syntax) {
    const Covariate groups = groups_of(syntax.group);
    const std::vector<ColumnRecipe> recipes = recipes_of(syntax.effects);
    const std::size_t together = syntax.correlated ? recipes.size() : 1;
    for (auto first = recipes.begin(); first != recipes.end(); first += together) {
      const std::vector<ColumnRecipe> block(first, first + together);
      RandomTerm term{.group = groups.name,
                      .label = syntax.label,
                      .factor = groups.factor,
                      .values = fill(block)};
      for (const ColumnRecipe& recipe : block) {
        term.names.push_back(recipe.name);
      }
      const auto is_same = [&](const RandomTerm& other) {
        return other.group == term.group && other.names == term.names;
      };
      if (std::ranges::none_of(design_.random, is_same)) {
        design_.random.push_back(std::move(term));
      }
    }
  }

  const Context& context_;
  const formula::Syntax& syntax_;
  const DesignOptions& options_;
  formula::Variables variables_;
  std::map<Index, Values> values_;
  Design design_;
};

}  // namespace

std::vector<Index> complete_rows(const Context& context, const Formula& formula,
                                 const ColumnTable& table, const DesignOptions& options) {
  const formula::Variables variables(formula, table);
  report_missing(context, variables, table.rows, options);
  return variables.rows();
}

Design make_design(const Context& context, const Formula& formula, const ColumnTable& table,
                   const DesignOptions& options) {
  return DesignBuilder(context, formula, table, options).build();
}

}  // namespace cellwarp
