#include <algorithm>
#include <cmath>
#include <numeric>

#include "cellwarp/formula.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "formula/near_matches.hpp"
#include "formula/scanner.hpp"
#include "stats/cholesky.hpp"

namespace cellwarp {
namespace {

using formula::Scanner;

/// A number, or a weighted sum of coefficients.
struct Combination {
  double number = 0;
  /// Empty for a number.
  std::vector<double> weights;

  void scale(double factor) {
    number *= factor;
    for (double& weight : weights) {
      weight *= factor;
    }
  }
};

/// What a name in a contrast can stand for.
struct Symbol {
  std::string name;
  /// None for a reference level, whose coefficient is 0, and several for a whole term.
  std::vector<Index> columns;
  bool was_dropped = false;
};

std::vector<Symbol> symbols_of(const Design& design) {
  std::vector<Symbol> symbols;
  for (Index column = 0; column < std::ssize(design.names); ++column) {
    symbols.push_back({design.names[column], {column}});
  }
  for (const std::string& name : design.dropped) {
    symbols.push_back({.name = name, .was_dropped = true});
  }
  for (const DesignTerm& term : design.terms) {
    symbols.push_back({term.name, term.columns, term.columns.empty()});
    const Covariate& first = design.covariates[term.covariates.front()];
    if (term.covariates.size() == 2) {
      const std::string swapped = design.covariates[term.covariates[1]].name + ":" + first.name;
      symbols.push_back({swapped, term.columns, term.columns.empty()});
    } else if (term.covariates.size() == 1 && first.is_factor()) {
      symbols.push_back({first.name + first.factor.levels.front()});
    }
  }
  return symbols;
}

class ContrastParser {
 public:
  ContrastParser(const Design& design, std::string_view text)
      : design_(design), symbols_(symbols_of(design)), scanner_("contrast", text) {}

  std::vector<std::vector<double>> parse() {
    std::vector<std::vector<double>> rows;
    do {
      const Index place = scanner_.position();
      const Symbol* symbol = peek_symbol();
      if (symbol != nullptr && symbol->columns.size() > 1) {
        take_symbol();
        for (const Index column : symbol->columns) {
          rows.push_back(weights_of({column}));
        }
        continue;
      }
      rows.push_back(parse_sum().weights);
      const auto is_zero = [](double weight) { return weight == 0; };
      const auto is_finite = [](double weight) { return std::isfinite(weight); };
      if (std::ranges::all_of(rows.back(), is_zero) ||
          !std::ranges::all_of(rows.back(), is_finite)) {
        scanner_.fail(place,
                      "this weighs no coefficient (that of a reference level is 0); " + help());
      }
    } while (scanner_.take(","));
    if (!scanner_.at_end()) {
      scanner_.fail_expecting("',' or the end (a term of several columns can only stand alone)");
    }
    return rows;
  }

 private:
  Combination parse_sum() {
    Combination sum = parse_product();
    while (scanner_.rest().starts_with('-') || scanner_.take("+")) {
      const Index place = scanner_.position();
      const Combination part = parse_product();
      if (sum.weights.size() != part.weights.size()) {
        scanner_.fail(place, "a contrast is tested against 0, so it cannot add a number");
      }
      sum.number += part.number;
      std::ranges::transform(sum.weights, part.weights, sum.weights.begin(), std::plus());
    }
    return sum;
  }

  Combination parse_product() {
    Combination product = parse_operand();
    while (true) {
      const Index place = scanner_.position();
      const bool divides = scanner_.take("/");
      if (!divides && !scanner_.take("*")) {
        return product;
      }
      Combination factor = parse_operand();
      if (!divides && product.weights.empty()) {
        std::swap(product, factor);
      }
      if (!factor.weights.empty()) {
        scanner_.fail(place, "coefficients can be scaled only by numbers; an interaction is a:b");
      }
      product.scale(divides ? 1 / factor.number : factor.number);
    }
  }

  Combination parse_operand() {
    const Scanner::Nested nested(scanner_);
    const Index place = scanner_.position();
    if (const Symbol* symbol = take_symbol()) {
      if (symbol->columns.size() > 1) {
        scanner_.fail(place, "a term of several columns can only stand alone; " + help());
      }
      return {.weights = weights_of(symbol->columns)};
    }
    if (scanner_.take("-")) {
      Combination negated = parse_operand();
      negated.scale(-1);
      return negated;
    }
    if (scanner_.take("(")) {
      Combination inside = parse_sum();
      scanner_.expect(")");
      return inside;
    }
    if (const std::optional<double> number = scanner_.take_number()) {
      return {.number = *number};
    }
    const std::string name = scanner_.take_name().value_or("");
    if (name.empty()) {
      scanner_.fail_expecting("a term or a coefficient");
    }
    scanner_.fail(place, fmt::format("{} is not in the formula{}; {}", in_quotes(name),
                                     formula::suggest(design_.names, name), help()));
  }

  /// Levels may hold any sign, as in `typeCD4+ T`, so the longest known name wins.
  const Symbol* peek_symbol() {
    const bool is_quoted = scanner_.rest().starts_with('`');
    const std::string_view text = scanner_.rest().substr(is_quoted ? 1 : 0);
    const Symbol* longest = nullptr;
    for (const Symbol& symbol : symbols_) {
      if (!text.starts_with(symbol.name)) {
        continue;
      }
      const std::string_view after = text.substr(symbol.name.size());
      const bool ends = is_quoted ? after.starts_with('`')
                                  : after.empty() || !formula::is_name_part(after.front());
      if (ends && (longest == nullptr || symbol.name.size() > longest->name.size())) {
        longest = &symbol;
      }
    }
    return longest;
  }

  const Symbol* take_symbol() {
    const Symbol* symbol = peek_symbol();
    if (symbol == nullptr) {
      return nullptr;
    }
    if (symbol->was_dropped) {
      scanner_.fail(scanner_.position(),
                    fmt::format("{} is constant or collinear with earlier columns, so its effect "
                                "cannot be told apart; take those out of the formula",
                                in_quotes(symbol->name)));
    }
    scanner_.skip(std::ssize(symbol->name) + (scanner_.rest().starts_with('`') ? 2 : 0));
    return symbol;
  }

  std::vector<double> weights_of(const std::vector<Index>& columns) const {
    std::vector<double> weights(design_.names.size());
    for (const Index column : columns) {
      weights[column] = 1;
    }
    return weights;
  }

  std::string help() const { return "the coefficients are " + list_some(design_.names, 40); }

  const Design& design_;
  std::vector<Symbol> symbols_;
  Scanner scanner_;
};

}  // namespace

Matrix<double> make_contrast(const Design& design, std::string_view text) {
  const std::vector<std::vector<double>> rows = ContrastParser(design, text).parse();
  if (std::ssize(rows) > Design::max_columns) {
    fail_input("the contrast has {} rows, and the limit is {}", rows.size(), Design::max_columns);
  }
  // A row that follows from earlier ones adds nothing to the hypothesis.
  Matrix<double> products(std::ssize(rows), std::ssize(rows));
  for (Index i = 0; i < products.rows(); ++i) {
    for (Index j = 0; j <= i; ++j) {
      products(i, j) = std::inner_product(rows[i].begin(), rows[i].end(), rows[j].begin(), 0.0);
    }
  }
  const stats::Cholesky factor(products);
  Matrix<double> contrast(factor.rank(), std::ssize(design.names));
  Index kept = 0;
  for (Index i = 0; i < products.rows(); ++i) {
    if (factor.keeps(i)) {
      std::ranges::copy(rows[i], contrast.row(kept++).begin());
    }
  }
  return contrast;
}

}  // namespace cellwarp
