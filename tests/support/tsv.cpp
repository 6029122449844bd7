#include "support/tsv.hpp"

#include <cmath>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "support/files.hpp"

namespace cellwarp::test {
namespace {

std::vector<std::string> split_at_tabs(const std::string& line) {
  std::vector<std::string> fields(1);
  for (const char letter : line) {
    if (letter == '\t') {
      fields.emplace_back();
    } else {
      fields.back() += letter;
    }
  }
  return fields;
}

Index look_up(const std::map<std::string, Index>& positions, const std::string& name) {
  const auto entry = positions.find(name);
  if (entry == positions.end()) {
    throw std::runtime_error("the table has no row or column '" + name + "'");
  }
  return entry->second;
}

}  // namespace

Tsv::Tsv(const std::string& path, bool has_header) {
  std::istringstream lines(read_text(path));
  std::string line;
  if (has_header && std::getline(lines, line)) {
    header_ = split_at_tabs(line);
  }
  for (Index column = 0; column < std::ssize(header_); ++column) {
    column_by_name_.emplace(header_[column], column);
  }
  while (std::getline(lines, line)) {
    rows_.push_back(split_at_tabs(line));
    row_by_name_.emplace(rows_.back().front(), rows() - 1);
  }
}

const std::string& Tsv::text(Index row, const std::string& column) const {
  return rows_.at(row).at(look_up(column_by_name_, column));
}

double Tsv::number(Index row, const std::string& column) const {
  return number(row, look_up(column_by_name_, column));
}

double Tsv::number(Index row, Index column) const {
  const std::string& field = rows_.at(row).at(column);
  if (field == "NA") {
    return NAN;
  }
  char* end = nullptr;
  const double value = std::strtod(field.c_str(), &end);
  if (field.empty() || *end != '\0') {
    throw std::runtime_error("'" + field + "' is not a number");
  }
  return value;
}

std::vector<std::string> Tsv::texts(const std::string& column) const {
  std::vector<std::string> values(rows());
  for (Index row = 0; row < rows(); ++row) {
    values[row] = text(row, column);
  }
  return values;
}

std::vector<double> Tsv::numbers(const std::string& column) const {
  std::vector<double> values(rows());
  for (Index row = 0; row < rows(); ++row) {
    values[row] = number(row, column);
  }
  return values;
}

Index Tsv::find(const std::string& name) const {
  return look_up(row_by_name_, name);
}

}  // namespace cellwarp::test
