#pragma once

#include <span>
#include <vector>

#include "de/cell_layout.hpp"
#include "de/random_effects.hpp"

namespace cellwarp::de {

/// The fixed effects of one model on a layout.
struct FixedEffects {
  /// (Unit, dimension) x coefficients.
  Matrix<double> map;
  /// The precision of a normal prior with mean 0; empty for none.
  Matrix<double> prior;

  Index size() const { return map.cols(); }
};

/// What one model is, for all genes.
struct ModelStructure {
  const CellLayout& layout;
  const RandomEffects& random;
  const FixedEffects& fixed;

  /// Sets each unit's local coefficients, X beta + Z b.
  void predict(std::span<const double> coefficients, std::span<const double> effects,
               std::vector<double>& local) const;
};

/// A gene's log-likelihood as a quadratic in the units' local coefficients a:
/// constant + gradient' a - a' curvature a / 2.
struct Quadratic {
  double constant = 0;
  std::vector<double> gradient;
  /// (Unit, dimension) x dimension.
  Matrix<double> curvature;
};

/// A quadratic in the fixed effects (columns X) and the random ones (columns Z), whose curvature
/// is H and whose gradient at 0 is g.
struct NormalEquations {
  void assemble(const ModelStructure& model, const Quadratic& quadratic);

  /// Where Z'HX and Z'g start in a row of the panel.
  Index fixed_start = 0;
  Index gradient_column = 0;
  /// [Z'HZ | Z'HX | Z'g], a row for each effect. The first part spans the effect's cluster.
  Matrix<double> panel;
  /// [X'HX | X'g], with the prior's precision added.
  Matrix<double> fixed;
  double constant = 0;

 private:
  /// [HX | g] for one unit.
  Matrix<double> weighted_;
};

}  // namespace cellwarp::de
