#pragma once

#include <functional>
#include <string>
#include <vector>

#include "formula/scanner.hpp"
#include "formula/syntax.hpp"

// Computed columns, such as log(x) and I(x^2 / 10).

namespace cellwarp::formula {

/// Parses the arguments and the closing bracket of a call, whose name starts at `place`.
void parse_call(Scanner& scanner, const std::string& function, Index place,
                std::vector<Step>& steps);

/// Runs the steps on columns of `rows` numbers.
std::vector<double> evaluate(const std::vector<Step>& steps, Index rows,
                             const std::function<std::vector<double>(const std::string&)>& column);

/// Subtracts the mean and divides by the standard deviation. A constant column becomes zeros.
void standardize(std::vector<double>& values);

}  // namespace cellwarp::formula
