#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

#include "cellwarp/formula.hpp"
#include "core/text.hpp"
#include "formula/arithmetic.hpp"
#include "formula/scanner.hpp"
#include "formula/syntax.hpp"

namespace cellwarp {
namespace formula {
namespace {

/// What a part of a formula stands for.
struct Part {
  std::vector<Term> terms;
  /// Set by `1`, `0` and `- 1`.
  std::optional<bool> intercept;
  /// It holds an offset or a random term, which can only be added.
  bool only_adds = false;
};

Term merged(const Term& a, const Term& b) {
  Term both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

TermList in_order(Part part) {
  std::ranges::stable_sort(part.terms, {}, &Term::size);
  return {part.intercept.value_or(true), std::move(part.terms)};
}

/// Recursive descent, with R's precedence: `^`, then `:`, then `*` and `/`, then `+` and `-`.
class Parser {
 public:
  explicit Parser(Syntax& syntax) : syntax_(syntax), scanner_("formula", syntax.text) {}

  void parse() {
    const Index start = scanner_.position();
    if (!scanner_.take("~")) {
      scanner_.fail(start, "a formula starts with '~', since the response is implied");
    }
    syntax_.fixed = in_order(parse_sum());
    if (scanner_.rest().starts_with('|')) {
      scanner_.fail(scanner_.position(), "a random term needs brackets, as in (1|sample)");
    }
    if (!scanner_.at_end()) {
      scanner_.fail_expecting("'+' or the end (put a name with other signs between backticks)");
    }
  }

 private:
  Part parse_sum() {
    Part sum;
    bool subtracts = scanner_.take("-");
    do {
      const Index place = scanner_.position();
      const Part part = parse_product();
      if (part.intercept) {
        sum.intercept = *part.intercept != subtracts;
      }
      if (subtracts && part.only_adds) {
        scanner_.fail(place, "an offset or a random term cannot be subtracted");
      }
      sum.only_adds |= part.only_adds;
      for (const Term& term : part.terms) {
        if (subtracts) {
          std::erase(sum.terms, term);
        } else {
          add(sum, term);
        }
      }
      subtracts = scanner_.take("-");
    } while (subtracts || scanner_.take("+"));
    return sum;
  }

  Part parse_product() {
    Part left = parse_interaction();
    while (true) {
      const Index place = scanner_.position();
      const bool nests = scanner_.take("/");
      if (!nests && !scanner_.take("*")) {
        return left;
      }
      const Part right = parse_interaction();
      require_terms(left, place);
      require_terms(right, place);
      left = nests ? nested(left, right) : crossed(left, right);
    }
  }

  Part parse_interaction() {
    Part left = parse_power();
    for (Index place = scanner_.position(); scanner_.take(":"); place = scanner_.position()) {
      const Part right = parse_power();
      require_terms(left, place);
      require_terms(right, place);
      Part products;
      add_products(products, left, right);
      left = std::move(products);
    }
    return left;
  }

  Part parse_power() {
    Part base = parse_atom();
    const Index place = scanner_.position();
    if (!scanner_.take("^")) {
      return base;
    }
    require_terms(base, place);
    const std::optional<double> order = scanner_.take_number();
    if (!order || *order < 1 || *order != std::floor(*order) || base.terms.size() == 1) {
      scanner_.fail(place, "'^' crosses terms, as in (a + b + c)^2; for a square write I(x^2)");
    }
    Part power = base;
    for (double reached = 1; reached < *order; ++reached) {
      const std::size_t before = power.terms.size();
      power = crossed(power, base);
      if (power.terms.size() == before) {
        break;
      }
    }
    return power;
  }

  Part parse_atom() {
    const Index place = scanner_.position();
    if (const std::optional<double> number = scanner_.take_number()) {
      const bool starts_name = !scanner_.at_end() && is_name_part(scanner_.rest().front());
      if (starts_name || (*number != 0 && *number != 1)) {
        scanner_.fail(place,
                      "the only numbers that are terms are 0 and 1; put a name that starts with a "
                      "digit between backticks");
      }
      return {.intercept = *number == 1};
    }
    if (scanner_.take("(")) {
      return parse_bracket(place);
    }
    const std::optional<std::string> name = scanner_.take_name();
    if (!name) {
      scanner_.fail_expecting("a column, 0, 1 or '('");
    }
    if (scanner_.take("(")) {
      return parse_function(*name, place);
    }
    const Step column{.operation = Operation::column, .column = *name};
    return {.terms = {{position_of({.name = *name, .steps = {column}})}}};
  }

  Part parse_bracket(Index place) {
    const Scanner::Nested nested(scanner_);
    Part inside = parse_sum();
    const bool independent = scanner_.take("||");
    if (!independent && !scanner_.take("|")) {
      scanner_.expect(")");
      return inside;
    }
    if (inside.only_adds) {
      scanner_.fail(place, "a random term cannot hold an offset or another random term");
    }
    const TermList effects = in_order(std::move(inside));
    if (!effects.intercept && effects.terms.empty()) {
      scanner_.fail(place, "this random term has no effect; write (1|group)");
    }
    const Index group_place = scanner_.position();
    const Part groups = parse_product();
    if (groups.terms.empty() || groups.intercept || groups.only_adds) {
      scanner_.fail(group_place, "a grouping column must follow '|'");
    }
    if (scanner_.rest().starts_with('+')) {
      scanner_.fail(scanner_.position(), "crossed groups take a term each: (1|a) + (1|b)");
    }
    scanner_.expect(")");
    add_random_terms(effects, groups.terms, !independent);
    require_few(syntax_.random.size());
    syntax_.random_texts.emplace_back(scanner_.since(place));
    return {.only_adds = true};
  }

  /// lme4 calls the groups of a/b "a" and "b:a".
  void add_random_terms(const TermList& effects, const std::vector<Term>& groups, bool correlated) {
    Term outer;
    std::string outer_label;
    for (const Term& group : groups) {
      const bool nests = std::ranges::includes(group, outer);
      std::string label;
      for (const Index variable : group) {
        if (!nests || !std::ranges::binary_search(outer, variable)) {
          label += (label.empty() ? "" : ":") + syntax_.variables[variable].name;
        }
      }
      label += nests && !outer.empty() ? ":" + outer_label : "";
      syntax_.random.push_back({effects, group, correlated, label});
      outer = group;
      outer_label = label;
    }
  }

  Part parse_function(const std::string& function, Index place) {
    Variable variable;
    if (function == "factor" || function == "as.factor" || function == "relevel") {
      parse_factor(variable);
    } else {
      parse_call(scanner_, function == "offset" ? "I" : function, place, variable.steps);
    }
    variable.name = scanner_.since(place);
    std::erase(variable.name, ' ');
    if (function == "relevel") {
      variable.name = variable.steps.front().column;
    }
    const Index position = position_of(std::move(variable));
    if (function == "offset") {
      syntax_.offsets.push_back(position);
      return {.only_adds = true};
    }
    return {.terms = {{position}}};
  }

  /// The rest of `factor(batch)` or `relevel(group, ref = "control")`.
  void parse_factor(Variable& variable) {
    const std::optional<std::string> column = scanner_.take_name();
    if (!column) {
      scanner_.fail_expecting("a column");
    }
    variable.steps = {{.operation = Operation::column, .column = *column}};
    variable.forced_factor = true;
    if (scanner_.take(",")) {
      if (scanner_.take("ref")) {
        scanner_.expect("=");
      }
      variable.reference = scanner_.take_string();
      if (!variable.reference) {
        scanner_.fail_expecting("the reference level between quotes");
      }
    }
    scanner_.expect(")");
  }

  Index position_of(Variable variable) {
    std::vector<Variable>& variables = syntax_.variables;
    const auto known = std::ranges::find(variables, variable.name, &Variable::name);
    const Index position = known - variables.begin();
    if (known == variables.end()) {
      variables.push_back(std::move(variable));
    } else if (variable.forced_factor) {
      *known = std::move(variable);
    }
    return position;
  }

  /// a * b is a + b + a:b.
  Part crossed(const Part& left, const Part& right) {
    Part result = left;
    for (const Term& term : right.terms) {
      add(result, term);
    }
    add_products(result, left, right);
    return result;
  }

  /// (a + b) / c is a + b + a:b:c.
  Part nested(const Part& outer, const Part& inner) {
    Term all_outer;
    for (const Term& term : outer.terms) {
      all_outer = merged(all_outer, term);
    }
    Part result = outer;
    add_products(result, {.terms = {all_outer}}, inner);
    return result;
  }

  void add_products(Part& part, const Part& left, const Part& right) {
    std::set<Term> seen(part.terms.begin(), part.terms.end());
    for (const Term& a : left.terms) {
      for (const Term& b : right.terms) {
        Term product = merged(a, b);
        if (seen.insert(product).second) {
          part.terms.push_back(std::move(product));
          require_few(part.terms.size());
        }
      }
    }
  }

  void add(Part& part, const Term& term) {
    if (std::ranges::find(part.terms, term) == part.terms.end()) {
      part.terms.push_back(term);
      require_few(part.terms.size());
    }
  }

  void require_few(std::size_t terms) {
    if (terms > Formula::max_terms) {
      scanner_.fail(
          scanner_.position(),
          fmt::format("it expands to more than the limit of {} terms", Formula::max_terms));
    }
  }

  void require_terms(const Part& part, Index place) const {
    if (part.terms.empty() || part.intercept || part.only_adds) {
      scanner_.fail(place,
                    "this sign needs columns on both sides; add 0, 1, offsets and random terms "
                    "with '+'");
    }
  }

  Syntax& syntax_;
  Scanner scanner_;
};

}  // namespace

Syntax parse(std::string text) {
  Syntax syntax{.text = std::move(text)};
  Parser(syntax).parse();
  return syntax;
}

}  // namespace formula

Formula::Formula(std::string text)
    : syntax_(std::make_shared<const formula::Syntax>(formula::parse(std::move(text)))) {}

const std::string& Formula::text() const {
  return syntax_->text;
}

std::vector<std::string> Formula::columns() const {
  std::vector<std::string> columns;
  for (const formula::Variable& variable : syntax_->variables) {
    for (const formula::Step& step : variable.steps) {
      const bool is_column = step.operation == formula::Operation::column;
      if (is_column && std::ranges::find(columns, step.column) == columns.end()) {
        columns.push_back(step.column);
      }
    }
  }
  return columns;
}

std::vector<std::string> Formula::random_terms() const {
  return syntax_->random_texts;
}

}  // namespace cellwarp
