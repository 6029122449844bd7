#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "cellwarp/counts.hpp"
#include "core/parallel.hpp"
#include "de/normal_equations.hpp"

// The hurdle model needs of the counts only a few sums over each gene's detected cells in each
// unit. They are gathered on the host as the counts go by, from rows of cells or of genes, which
// costs less than turning the matrix or sending it to a device.

namespace cellwarp::de {

/// Where the sums of one gene in one unit stand in a row. y is the log expression, and x_0 = 1,
/// x_1, ... are the local columns. The sums with y and those without each fill whole vectors.
struct DetectedColumns {
  static constexpr Index vector_size = 4;
  static constexpr Index y_squared = 0;

  static constexpr Index y_times(Index j) { return 1 + j; }
  /// The pairs x_j x_k follow in the order of `pair_position`.
  constexpr Index first_pair() const { return round_up(y_times(dimensions), vector_size); }
  constexpr Index size() const {
    return first_pair() + round_up(pair_count(dimensions), vector_size);
  }

  Index dimensions = 1;
};

/// What each cell adds to the sums of the genes that it has.
struct DetectedTerms {
  /// `library_sizes` go by row of the design. Without them, the values are log expression already.
  DetectedTerms(const CellLayout& layout, std::span<const double> library_sizes);

  DetectedColumns columns;
  Index units = 0;
  /// By position: a row of sums with y taken out, and 0 for its square.
  Matrix<double> factors;
  /// By position, or empty: y is log2(1 + scale * value).
  std::vector<double> scales;
};

/// One gene's sums.
class DetectedSums {
 public:
  /// `sums` has a row for each unit.
  DetectedSums(MatrixView<const double> sums, DetectedColumns columns);

  /// The sum of a local column over the unit's detected cells.
  double column(Index unit, Index j) const { return sums_(unit, columns_.first_pair() + j); }
  double cells(Index unit) const { return column(unit, 0); }

  double cells() const { return cells_; }
  double mean() const { return sum_ / cells_; }
  double squares() const { return squares_; }
  /// Of the detected values, about their mean.
  double centred_squares() const { return std::max(0.0, squares_ - sum_ * mean()); }

  /// Minus half the residual sum of squares.
  Quadratic quadratic() const;

 private:
  MatrixView<const double> sums_;
  DetectedColumns columns_;
  double cells_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

/// The sums of consecutive genes.
struct DetectedGenes {
  Index size() const { return sums.cols / columns.size(); }
  DetectedGenes range(Index first, Index count) const {
    return {sums.col_range(first * columns.size(), count * columns.size()), columns};
  }
  DetectedSums operator[](Index gene) const { return {range(gene, 1).sums, columns}; }

  /// Units x (gene, column).
  MatrixView<const double> sums;
  DetectedColumns columns;
};

/// Gathers the sums of some genes. Each is added up in the order of the cells, so that its bits do
/// not depend on the threads, the blocks or their axis.
class DetectedTable {
 public:
  DetectedTable(Workers workers, const DetectedTerms& terms, const CellPlaces& places, Index genes);

  /// Takes the blocks of a source of cells, in order.
  void add_cells(const CountBlock& block);
  /// Takes a row for each gene of the table.
  void add_genes(const SparseView& genes);

  DetectedGenes genes() const { return {sums_, terms_.columns}; }

 private:
  Workers workers_;
  const DetectedTerms& terms_;
  const CellPlaces& places_;
  Index genes_;
  Matrix<double> sums_;
};

}  // namespace cellwarp::de
