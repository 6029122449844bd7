#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::formula {

enum class Operation {
  number,
  column,
  add,
  subtract,
  multiply,
  divide,
  power,
  negate,
  log,
  log2,
  log10,
  log1p,
  exp,
  sqrt,
  abs,
  scale,
};

/// One step of arithmetic on a stack of columns.
struct Step {
  Operation operation = Operation::number;
  double number = 0;
  std::string column;
};

/// A column, or something computed from columns.
struct Variable {
  /// As written, without spaces: `age`, `log(age)`, `factor(batch)`.
  std::string name;
  /// In postfix order.
  std::vector<Step> steps;
  bool forced_factor = false;
  std::optional<std::string> reference;

  bool is_plain_column() const {
    return steps.size() == 1 && steps.front().operation == Operation::column;
  }
};

/// The product of some variables, as rising positions in `Syntax::variables`.
using Term = std::vector<Index>;

struct TermList {
  bool intercept = true;
  /// Main effects first, then interactions by their order.
  std::vector<Term> terms;
};

/// `(effects | group)`, after nesting has been written out.
struct RandomSyntax {
  TermList effects;
  Term group;
  bool correlated = true;
  /// lme4's name for the group.
  std::string label;
};

struct Syntax {
  std::string text;
  std::vector<Variable> variables;
  TermList fixed;
  std::vector<Index> offsets;
  std::vector<RandomSyntax> random;
  std::vector<std::string> random_texts;
};

Syntax parse(std::string text);

}  // namespace cellwarp::formula
