#pragma once

#include <map>
#include <string>
#include <vector>

#include "cellwarp/formula.hpp"
#include "formula/syntax.hpp"

namespace cellwarp::formula {

/// A variable's values: `numbers` unless it is a factor.
struct Values {
  Covariate covariate;
  std::vector<double> numbers;
};

/// The columns that a formula reads, in the rows that have all of them.
class Variables {
 public:
  Variables(const Formula& formula, const ColumnTable& table);

  const std::vector<Index>& rows() const { return rows_; }
  /// For messages: `'age' in 3, 'sex' in 1`.
  const std::string& missing() const { return missing_; }

  /// A plain column of categories gives a factor; all else gives numbers.
  Values as_covariate(const Variable& variable, const DesignOptions& options) const;
  std::vector<double> as_numbers(const Variable& variable, const DesignOptions& options) const;
  Factor as_groups(const Variable& variable) const;

 private:
  std::map<std::string, Column> columns_;
  std::vector<Index> rows_;
  std::string missing_;
};

}  // namespace cellwarp::formula
