#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cellwarp/matrix.hpp"

namespace cellwarp {

/// A grouping of rows, such as the donor of each cell.
struct Factor {
  static constexpr std::int32_t missing = -1;

  std::vector<std::string> levels;
  /// For each row, a position in `levels`, or `missing`.
  std::vector<std::int32_t> codes;
};

/// Groups equal labels. Levels are sorted; an empty label is missing.
Factor make_factor(std::span<const std::string> labels);

/// Puts the levels in alphabetical order, so that they do not depend on the order of the rows.
void sort_levels(Factor& factor);

/// One column of metadata. A column read from text has both readings when all its values are
/// numbers, so that the donors `007` and `7` stay apart while ages can still be fitted.
class Column {
 public:
  /// NaN is missing.
  Column(std::string name, std::vector<double> numbers);
  Column(std::string name, Factor factor);
  Column(std::string name, Factor factor, std::vector<double> numbers);

  const std::string& name() const { return name_; }
  Index size() const;

  /// False for text, and for a column stored as categorical even if its levels are numbers.
  bool is_numeric() const { return numbers_.has_value(); }

  /// Throws InputError unless the column is numeric.
  const std::vector<double>& numbers() const;

  /// The column as groups, without unused levels. Whole numbers are labelled without `.0`.
  Factor factor() const;

  /// Each row's level; empty where it is missing.
  std::vector<std::string> labels() const;

  /// The given rows in the given order; a negative row gives a missing value.
  Column select(std::span<const Index> rows) const;

 private:
  std::string name_;
  std::optional<Factor> factor_;
  std::optional<std::vector<double>> numbers_;
};

}  // namespace cellwarp
