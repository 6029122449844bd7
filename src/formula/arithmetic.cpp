#include "formula/arithmetic.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <stdexcept>

#include "core/text.hpp"

namespace cellwarp::formula {
namespace {

void parse_sum(Scanner& scanner, std::vector<Step>& steps);

void parse_operand(Scanner& scanner, std::vector<Step>& steps) {
  const Index place = scanner.position();
  if (const std::optional<double> number = scanner.take_number()) {
    steps.push_back({.operation = Operation::number, .number = *number});
  } else if (scanner.take("(")) {
    parse_call(scanner, "I", place, steps);
  } else if (const std::optional<std::string> name = scanner.take_name()) {
    if (scanner.take("(")) {
      parse_call(scanner, *name, place, steps);
    } else {
      steps.push_back({.operation = Operation::column, .column = *name});
    }
  } else {
    scanner.fail_expecting("a column or a number");
  }
}

/// As in R, -x^2 is -(x^2), and powers group from the right.
void parse_signed_power(Scanner& scanner, std::vector<Step>& steps) {
  if (scanner.take("-")) {
    const Scanner::Nested nested(scanner);
    parse_signed_power(scanner, steps);
    steps.push_back({Operation::negate});
    return;
  }
  parse_operand(scanner, steps);
  if (scanner.take("^") || scanner.take("**")) {
    const Scanner::Nested nested(scanner);
    parse_signed_power(scanner, steps);
    steps.push_back({Operation::power});
  }
}

void parse_product(Scanner& scanner, std::vector<Step>& steps) {
  parse_signed_power(scanner, steps);
  while (true) {
    const bool divides = scanner.take("/");
    if (!divides && !scanner.take("*")) {
      return;
    }
    parse_signed_power(scanner, steps);
    steps.push_back({divides ? Operation::divide : Operation::multiply});
  }
}

void parse_sum(Scanner& scanner, std::vector<Step>& steps) {
  parse_product(scanner, steps);
  while (true) {
    const bool subtracts = scanner.take("-");
    if (!subtracts && !scanner.take("+")) {
      return;
    }
    parse_product(scanner, steps);
    steps.push_back({subtracts ? Operation::subtract : Operation::add});
  }
}

bool takes_two_operands(Operation operation) {
  return operation == Operation::add || operation == Operation::subtract ||
         operation == Operation::multiply || operation == Operation::divide ||
         operation == Operation::power;
}

double apply(Operation operation, double x, double y = 0) {
  switch (operation) {
    case Operation::add:
      return x + y;
    case Operation::subtract:
      return x - y;
    case Operation::multiply:
      return x * y;
    case Operation::divide:
      return x / y;
    case Operation::power:
      return std::pow(x, y);
    case Operation::negate:
      return -x;
    case Operation::log:
      return std::log(x);
    case Operation::log2:
      return std::log2(x);
    case Operation::log10:
      return std::log10(x);
    case Operation::log1p:
      return std::log1p(x);
    case Operation::exp:
      return std::exp(x);
    case Operation::sqrt:
      return std::sqrt(x);
    case Operation::abs:
      return std::abs(x);
    default:
      throw std::logic_error("this operation does not work on single numbers");
  }
}

}  // namespace

void parse_call(Scanner& scanner, const std::string& function, Index place,
                std::vector<Step>& steps) {
  static const std::map<std::string, Operation> functions = {
      {"log", Operation::log},     {"log2", Operation::log2},  {"log10", Operation::log10},
      {"log1p", Operation::log1p}, {"exp", Operation::exp},    {"sqrt", Operation::sqrt},
      {"abs", Operation::abs},     {"scale", Operation::scale}};
  const auto known = functions.find(function);
  if (known == functions.end() && function != "I") {
    scanner.fail(place, fmt::format("{} is no function here; use log, log2, log10, log1p, exp, "
                                    "sqrt, abs, scale or I, or as a whole term factor, relevel or "
                                    "offset",
                                    in_quotes(function)));
  }
  const Scanner::Nested nested(scanner);
  parse_sum(scanner, steps);
  scanner.expect(")");
  if (known != functions.end()) {
    steps.push_back({known->second});
  }
}

std::vector<double> evaluate(const std::vector<Step>& steps, Index rows,
                             const std::function<std::vector<double>(const std::string&)>& column) {
  std::vector<std::vector<double>> stack;
  for (const Step& step : steps) {
    const Operation operation = step.operation;
    if (operation == Operation::number) {
      stack.emplace_back(rows, step.number);
    } else if (operation == Operation::column) {
      stack.push_back(column(step.column));
    } else if (operation == Operation::scale) {
      standardize(stack.back());
    } else if (takes_two_operands(operation)) {
      const std::vector<double> right = std::move(stack.back());
      stack.pop_back();
      std::ranges::transform(stack.back(), right, stack.back().begin(),
                             [&](double x, double y) { return apply(operation, x, y); });
    } else {
      for (double& value : stack.back()) {
        value = apply(operation, value);
      }
    }
  }
  return std::move(stack.back());
}

void standardize(std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const bool is_constant = std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) {
    squares += (value - mean) * (value - mean);
  }
  const double deviation = std::sqrt(squares / (count - 1));
  for (double& value : values) {
    value = is_constant ? 0 : (value - mean) / deviation;
  }
}

}  // namespace cellwarp::formula
