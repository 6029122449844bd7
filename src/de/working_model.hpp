#pragma once

#include <optional>
#include <span>
#include <vector>

#include "de/marginal_panel.hpp"
#include "de/normal_equations.hpp"
#include "stats/cholesky.hpp"

namespace cellwarp::de {

struct Criterion {
  /// Restricted maximum likelihood, in place of maximum likelihood.
  bool restricted = false;
  /// For Gaussian data, whose residual variance is profiled out and is the unit of all others.
  /// 0 for a model whose scale is known.
  double observations = 0;
  /// Whether the coefficients maximise the Laplace approximation (lme4's nAGQ = 1), or only the
  /// joint density with the random effects (nAGQ = 0).
  bool tilts_coefficients = true;
};

/// The linear mixed model that a quadratic log-likelihood defines: exact for Gaussian data, and one
/// step of a Laplace fit for other data. It is a thread's workspace, so it reuses its memory.
///
/// The notation is that of MarginalPanel, with A = Z'HX, S = X'HX - A'KA and P = N - JA S^-1 (JA)'.
class WorkingModel {
 public:
  void load(const ModelStructure& model, const Quadratic& quadratic, const Criterion& criterion);
  /// Solves for the coefficients and effects at these variance parameters.
  void evaluate(std::span<const double> variances);
  /// Adds tilt' (a - point) to the objective, where a holds the local coefficients at the mode. It
  /// stands for the change of Laplace's determinant as the mode moves. Call after `evaluate`.
  void tilt(std::span<const double> tilt, std::span<const double> point);
  /// Adds -(beta - centre)' stiffness (beta - centre) / 2 to the objective. Call before `tilt`.
  void anchor(const Matrix<double>& stiffness, std::span<const double> centre);
  /// Climbs from the last evaluation to a maximum over the variances. Returns whether it got there.
  bool maximize(double tolerance);
  /// With several random terms, the best other maximum that is found from a start with all variance
  /// in one term, if it is at most `margin` lower. Leaves the model at that maximum, if any.
  std::optional<std::vector<double>> find_other_maximum(double tolerance, double margin);

  const ModelStructure& model() const { return *model_; }
  const MarginalPanel& marginal() const { return marginal_; }
  const stats::Cholesky& schur() const { return schur_; }
  double value() const { return value_; }
  /// The residual variance, or 1, and its degrees of freedom, or 0.
  double scale() const { return scale_; }
  double scale_df() const { return scale_df_; }
  const std::vector<double>& variances() const { return variances_; }
  const std::vector<double>& coefficients() const { return coefficients_; }
  const std::vector<double>& effects() const { return effects_; }

  /// Derivatives in the variance parameters, at the last evaluation.
  struct Derivatives {
    std::vector<double> gradient;
    /// tr(N G_k), and with P for N under the restricted criterion.
    std::vector<double> plain_traces;
    std::vector<double> traces;
    /// The expected information, without and with the corrections for what is estimated.
    Matrix<double> plain_information;
    Matrix<double> information;
    Matrix<double> observed_information;
    /// Row k is the derivative of the coefficients, negated.
    Matrix<double> shifts;
  };
  const Derivatives& differentiate();

  /// JA times a vector over the coefficients.
  std::vector<double> to_effects(std::span<const double> weights) const;

  /// The coefficients' covariance. With `joint`, it allows for the error of the variances, as the
  /// inverse Hessian over all parameters does.
  Matrix<double> covariance(bool joint);

 private:
  /// For a vector x over the effects: row k of `spread` is G_k x, `loads` is that times the rows of
  /// a basis, and `marginal` is (G_k x)' N (G_l x).
  struct Projection {
    Matrix<double> spread;
    Matrix<double> loads;
    Matrix<double> marginal;
  };
  /// The basis has a row for each coefficient, and may have one more.
  const Projection& project(std::span<const double> x, const Matrix<double>& basis);

  void eliminate_effects();
  void solve();
  void restrict_derivatives();
  /// Sets `step_`, and returns the gain that it promises.
  double propose_step();
  /// The same under `hessian_`.
  double propose_newton_step();

  const ModelStructure* model_ = nullptr;
  Criterion criterion_;
  NormalEquations equations_;
  MarginalPanel marginal_;
  /// [S | X'g - A'KZ'g], with only the lower triangle of S.
  Matrix<double> reduced_;
  stats::Cholesky schur_;

  bool is_tilted_ = false;
  double tilt_constant_ = 0;
  std::vector<double> fixed_tilt_;
  std::vector<double> random_tilt_;
  /// The tilt's gradient in the coefficients, and that times S^-1.
  std::vector<double> tilt_gradient_;
  std::vector<double> tilt_step_;

  std::vector<double> variances_;
  std::vector<double> coefficients_;
  std::vector<double> effects_;
  /// G^-1 b, which stays finite where G is singular.
  std::vector<double> residuals_;
  double value_ = 0;
  double scale_ = 1;
  double scale_df_ = 0;

  Derivatives derivatives_;
  Projection projection_;
  Matrix<double> whitened_;
  Matrix<double> hessian_;
  stats::Cholesky hessian_factor_;
  std::vector<double> step_;
  std::vector<double> scratch_;
};

}  // namespace cellwarp::de
