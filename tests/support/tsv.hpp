#pragma once

#include <map>
#include <string>
#include <vector>

#include "cellwarp/array.hpp"

namespace cellwarp::test {

/// A result or reference table, split at tabs and nothing more, so that it does not share the
/// faults of the product's own reader.
class Tsv {
 public:
  explicit Tsv(const std::string& path, bool has_header = true);

  Index rows() const { return std::ssize(rows_); }
  const std::vector<std::string>& header() const { return header_; }
  const std::vector<std::string>& row(Index i) const { return rows_.at(i); }

  const std::string& text(Index row, const std::string& column) const;
  /// "NA" is NaN.
  double number(Index row, const std::string& column) const;
  double number(Index row, Index column) const;
  std::vector<std::string> texts(const std::string& column) const;
  std::vector<double> numbers(const std::string& column) const;

  /// The first row that has `name` in its first column.
  Index find(const std::string& name) const;

 private:
  std::vector<std::string> header_;
  std::vector<std::vector<std::string>> rows_;
  std::map<std::string, Index> column_by_name_;
  std::map<std::string, Index> row_by_name_;
};

}  // namespace cellwarp::test
