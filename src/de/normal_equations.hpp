#pragma once

#include <span>
#include <vector>

#include "de/cell_layout.hpp"
#include "de/local_columns.hpp"
#include "de/random_effects.hpp"

namespace cellwarp::de {

/// The fixed effects of one model on a layout.
struct FixedEffects {
  LocalColumns columns;
  /// The precision of a normal prior with mean 0; empty for none.
  Matrix<double> prior;

  Index size() const { return columns.size(); }
};

/// What one model is, for all genes.
struct ModelStructure {
  const CellLayout& layout;
  const RandomEffects& random;
  const FixedEffects& fixed;

  /// Sets the local coefficients, X beta + Z b.
  void predict(std::span<const double> coefficients, std::span<const double> effects,
               std::vector<double>& local) const;
};

/// A gene's log-likelihood as a quadratic in the local coefficients a:
/// constant + gradient' a - a' curvature a / 2.
struct Quadratic {
  /// Sets `out` to the curvature times `x`. Either may stop short of the last dimensions.
  void curve(std::span<const double> x, std::span<double> out) const;

  double constant = 0;
  std::vector<double> gradient;
  /// Pairs of dimensions, in the order of `pair_position`, x units.
  Matrix<double> curvature;
};

/// A quadratic in the fixed effects (columns X) and the random ones (columns Z), whose curvature
/// is H and whose gradient at 0 is g.
struct NormalEquations {
  void assemble(const ModelStructure& model, const Quadratic& quadratic);

  /// Z'HZ. An effect's row spans its cluster.
  Matrix<double> random;
  /// X'HZ, with g'Z as one more row.
  Matrix<double> mixed;
  /// [X'HX | X'g], with the prior's precision added.
  Matrix<double> fixed;
  double constant = 0;

 private:
  void assemble_random(const ModelStructure& model, const Quadratic& quadratic);

  /// H times one column.
  std::vector<double> curved_;
};

}  // namespace cellwarp::de
