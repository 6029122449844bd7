#pragma once

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "cellwarp/matrix.hpp"
#include "core/arithmetic.hpp"

namespace cellwarp::de {

/// Columns of a design, each as a local vector; see CellLayout.
class LocalColumns {
 public:
  LocalColumns() = default;
  /// `values` has a row for each column.
  LocalColumns(Matrix<double> values, Index units) : values_(std::move(values)) {
    for (Index column = 0; column < size(); ++column) {
      const auto backwards = values_.row(column) | std::views::reverse;
      const auto last = std::ranges::find_if(backwards, [](double x) { return x != 0; });
      lengths_.push_back(std::max(units, round_up(backwards.end() - last, units)));
    }
  }

  Index size() const { return values_.rows(); }
  /// Without the last dimensions, if it is 0 in them. Most columns have only the first.
  std::span<const double> operator[](Index column) const {
    return values_.row(column).first(lengths_[column]);
  }

 private:
  Matrix<double> values_;
  std::vector<Index> lengths_;
};

}  // namespace cellwarp::de
