#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/likelihood.hpp"
#include "cellwarp/context.hpp"
#include "cellwarp/formula.hpp"

namespace cellwarp::de {

/// A design in the form that the likelihood primitives take.
///
/// A unit is a set of cells that share every factor of the formula. Within it, all columns of the
/// design are combinations of a few local columns: the constant, then columns with mean 0 and mean
/// square 1 that are orthogonal to one another. So the work per cell does not grow with the number
/// of sample-level columns, and float32 loses nothing to a covariate's mean or scale.
///
/// A local vector has a value for each local column of each unit. It goes dimension by dimension,
/// and within each by unit, so that the loops over it are long.
struct CellLayout {
  /// More would make the table of products too large.
  static constexpr Index max_dimensions = 64;

  CellLayout(const Context& context, const Design& design);

  Index units() const { return std::ssize(unit_cells); }
  Index local_size() const { return dimensions * units(); }
  Index positions() const { return unit_starts.back(); }
  /// The row of `products` that holds x_j x_k, or x_j x_k x_l for j and k among the random
  /// dimensions. The arguments may come in any order.
  Index pair(Index j, Index k) const {
    return pair_position(std::min(j, k), std::max(j, k), dimensions);
  }
  Index triple(Index j, Index k, Index l) const {
    return triple_rows[(j * random_dimensions + k) * dimensions + l];
  }
  /// A table without its arrays, for its widths.
  UnitTable shape() const;

  /// The number of local columns. Random effects use only the first `random_dimensions`.
  Index dimensions = 1;
  Index random_dimensions = 1;
  std::vector<Index> unit_cells;
  /// A row of the design in each unit.
  std::vector<Index> unit_rows;
  std::vector<Index> unit_starts;
  /// By row of the design.
  std::vector<std::int32_t> unit_of_row;
  std::vector<std::int32_t> position_of_row;
  Matrix<float> products;
  std::vector<Index> triple_rows;

  /// A local vector for each column of the design: its weights on the local columns.
  Matrix<double> fixed;
  /// The same for the columns of all random terms, one after another.
  Matrix<double> random;
};

/// Where each cell of the matrix is in a layout.
class CellPlaces {
 public:
  static constexpr Index left_out = -1;

  /// `cells` holds the matrix's cell for each row of the design.
  CellPlaces(const CellLayout& layout, std::span<const Index> cells, Index matrix_cells);

  Index position(Index cell) const { return positions_[cell]; }
  Index unit_at(Index position) const { return granule_units_[position / UnitTable::granule]; }

 private:
  std::vector<std::int32_t> positions_;
  std::vector<std::int32_t> granule_units_;
};

}  // namespace cellwarp::de
