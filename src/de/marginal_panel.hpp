#pragma once

#include <span>
#include <vector>

#include "de/normal_equations.hpp"

namespace cellwarp::de {

/// The normal equations with the random effects integrated out, at one value of their covariance G.
///
/// With C = Z'HZ, let J = (I + CG)^-1 and K = GJ, the effects' conditional covariance. Both are
/// applied to the whole panel [C | Z'HX | Z'g] through a sparse Cholesky factor of I + L'CL, where
/// G = LL'. That holds for a singular G too. N = JC is the effects' marginal precision.
class MarginalPanel {
 public:
  void compute(const RandomEffects& random, const NormalEquations& equations,
               std::span<const double> variances);

  /// K and J times each row of `NormalEquations::mixed`.
  const Matrix<double>& k_mixed() const { return k_mixed_; }
  const Matrix<double>& j_mixed() const { return j_mixed_; }
  /// log det(I + CG).
  double log_determinant() const { return log_determinant_; }

  /// K(i, j), for two effects of one cluster.
  double conditional_covariance(Index i, Index j) const;
  /// Sets `out` to Jx, or to Nx.
  void multiply_by_j(std::span<const double> x, std::span<double> out) const;
  void multiply_by_n(std::span<const double> x, std::span<double> out) const;

  /// With G_k the derivative of G in parameter k, sets row k of `out` to G_k x.
  void differentiate(std::span<const double> x, Matrix<double>& out) const;
  /// Sets tr(N G_k) and tr(N G_k N G_l).
  void traces(std::vector<double>& single, Matrix<double>& paired) const;

 private:
  void compute_diagonal(const NormalEquations& equations);
  void compute_by_clusters(const NormalEquations& equations);
  void factorize();
  void solve();

  const RandomEffects* random_ = nullptr;
  std::vector<double> variances_;
  std::vector<double> roots_;
  /// The diagonal holds reciprocals.
  Matrix<double> factor_;
  Matrix<double> solved_;
  /// K and J times the panel, or with a diagonal C, times C alone.
  Matrix<double> k_panel_;
  Matrix<double> j_panel_;
  Matrix<double> k_mixed_;
  Matrix<double> j_mixed_;
  /// The diagonal of J, if that is all of it.
  std::vector<double> shrinkages_;
  double log_determinant_ = 0;
};

}  // namespace cellwarp::de
