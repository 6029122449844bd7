#include "formula/variables.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "formula/arithmetic.hpp"

namespace cellwarp::formula {
namespace {

/// Marks the rows where the column has no value, and counts them.
Index mark_missing(const Column& column, std::vector<bool>& is_incomplete) {
  const Factor factor = column.is_numeric() ? Factor() : column.factor();
  Index count = 0;
  for (Index row = 0; row < column.size(); ++row) {
    if (column.is_numeric() ? std::isnan(column.numbers()[row])
                            : factor.codes[row] == Factor::missing) {
      is_incomplete[row] = true;
      ++count;
    }
  }
  return count;
}

/// One bad value, such as `34 y`, would otherwise turn a numeric covariate into categories.
void refuse_mistyped(const Factor& factor, const std::string& column) {
  std::vector<std::string> words = factor.levels;
  const std::size_t numbers = std::erase_if(
      words, [](const std::string& level) { return parse_double(level).has_value(); });
  if (!words.empty() && numbers > 2 * words.size()) {
    fail_input(
        "{0} is mostly numbers, but holds {1}. Correct that, write NA if it is missing, or "
        "write factor({2})",
        in_quotes(column), list_some(words, 3), column);
  }
}

void move_to_front(Factor& factor, const std::string& column, const std::string& reference) {
  const std::optional<Index> found = find_name(factor.levels, reference);
  if (!found) {
    fail_input("{} cannot be the reference level of {}, whose levels are {}", in_quotes(reference),
               in_quotes(column), list_some(factor.levels));
  }
  const auto level = factor.levels.begin() + *found;
  std::rotate(factor.levels.begin(), level, level + 1);
  for (std::int32_t& code : factor.codes) {
    code = code == *found ? 0 : code + (code < *found ? 1 : 0);
  }
}

}  // namespace

Variables::Variables(const Formula& formula, const ColumnTable& table) {
  std::vector<bool> is_incomplete(table.rows);
  for (const std::string& name : formula.columns()) {
    const Column& column = columns_.emplace(name, table.column(name)).first->second;
    if (const Index count = mark_missing(column, is_incomplete)) {
      missing_ += fmt::format("{}{} in {}", missing_.empty() ? "" : ", ", in_quotes(name), count);
    }
  }
  for (Index row = 0; row < table.rows; ++row) {
    if (!is_incomplete[row]) {
      rows_.push_back(row);
    }
  }
  if (std::ssize(rows_) < table.rows) {
    for (auto& [name, column] : columns_) {
      column = column.select(rows_);
    }
  }
}

Values Variables::as_covariate(const Variable& variable, const DesignOptions& options) const {
  Values values{.covariate = {.name = variable.name}};
  const std::string& name = variable.steps.front().column;
  std::optional<std::string> reference = variable.reference;
  if (variable.is_plain_column() && options.references.contains(name)) {
    reference = options.references.at(name);
  }
  const bool is_factor = variable.is_plain_column() &&
                         (variable.forced_factor || reference || !columns_.at(name).is_numeric());
  if (!is_factor) {
    values.numbers = as_numbers(variable, options);
    return values;
  }

  Factor& factor = values.covariate.factor = as_groups(variable);
  if (factor.levels.size() < 2) {
    fail_input("{} is {} in all {}, so it has no effect to estimate; take it out of the formula",
               in_quotes(variable.name), list_some(factor.levels), options.row_noun);
  }
  if (reference) {
    move_to_front(factor, name, *reference);
  } else if (!variable.forced_factor) {
    refuse_mistyped(factor, name);
  }
  return values;
}

std::vector<double> Variables::as_numbers(const Variable& variable,
                                          const DesignOptions& options) const {
  std::vector<double> numbers =
      evaluate(variable.steps, std::ssize(rows_),
               [&](const std::string& name) { return columns_.at(name).numbers(); });
  // Sums of squares of anything larger would overflow.
  constexpr double largest = 1e100;
  const auto bad = std::ranges::find_if(numbers, [](double x) { return !(std::abs(x) < largest); });
  if (bad != numbers.end()) {
    fail_input("{} is {} in row {} of the {}; mend the value, or transform the column another way",
               in_quotes(variable.name), *bad, rows_[bad - numbers.begin()] + 1, options.row_noun);
  }
  return numbers;
}

Factor Variables::as_groups(const Variable& variable) const {
  if (!variable.is_plain_column()) {
    fail_input("{} cannot group a random term; name a column after '|'", in_quotes(variable.name));
  }
  const Column& column = columns_.at(variable.steps.front().column);
  Factor factor = column.factor();
  if (!column.is_numeric()) {
    sort_levels(factor);
  }
  return factor;
}

}  // namespace cellwarp::formula
