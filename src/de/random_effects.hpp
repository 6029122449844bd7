#pragma once

#include <span>
#include <vector>

#include "cellwarp/formula.hpp"
#include "de/cell_layout.hpp"
#include "de/local_columns.hpp"

namespace cellwarp::de {

/// The covariance matrix of one random term, as a part of the vector of all variance parameters.
struct CovarianceBlock {
  Index size = 1;
  Index first_parameter = 0;

  Index parameters() const { return size * (size + 1) / 2; }
  Index parameter(Index i, Index j) const {
    const Index row = std::max(i, j);
    return first_parameter + row * (row + 1) / 2 + std::min(i, j);
  }
};

/// One random effect: one column of one term, at one level.
struct Effect {
  CovarianceBlock block;
  /// The effects of a level are consecutive, as are those of a cluster, and of a term within it.
  Index level_start = 0;
  Index cluster_start = 0;
  Index cluster_size = 0;
  Index term_end = 0;

  Index level_end() const { return level_start + block.size; }
  /// The parameter that is the covariance of two effects of this level.
  Index parameter(Index i, Index j) const {
    return block.parameter(i - level_start, j - level_start);
  }
};

/// Which random effects there are, and which of them meet in a unit.
///
/// A cluster is a set of effects that are linked through shared units: one sample, or a donor with
/// its samples, or everything if terms are crossed. Clusters are independent given the fixed
/// effects, so a matrix over the effects is stored by rows that span only their own cluster.
struct RandomEffects {
  static constexpr Index max_block_size = 8;
  static constexpr Index max_cluster_size = 4000;

  RandomEffects(const Design& design, const CellLayout& layout);

  Index size() const { return std::ssize(effects); }
  /// The column of effect j in a row of its cluster.
  Index slot(Index j) const { return j - effects[j].cluster_start; }
  /// Whether no two effects meet, as with one random intercept. There is then one parameter.
  bool is_diagonal() const { return widest_cluster == 1; }

  /// local += Z by_effect, and by_effect += Z' local.
  void spread(std::span<const double> by_effect, std::span<double> local) const;
  void collect(std::span<const double> local, std::span<double> by_effect) const;

  std::vector<CovarianceBlock> blocks;
  Index parameters = 0;
  /// Each random column is divided by this, its root mean square, so that variances are alike.
  std::vector<double> column_scales;
  /// Within a cluster, terms with more levels come first, which keeps the Cholesky factor sparse.
  std::vector<Effect> effects;
  Index widest_cluster = 0;
  /// The columns of all terms, and columns x units of the effects that they are multiplied by.
  LocalColumns columns;
  Matrix<Index> unit_effects;
  /// For each effect, those that share a unit with it, itself included.
  std::vector<std::vector<Index>> neighbors;
  /// For each column of the Cholesky factor, the rows below the diagonal that it fills.
  std::vector<std::vector<Index>> below;
};

}  // namespace cellwarp::de
