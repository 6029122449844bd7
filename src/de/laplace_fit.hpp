#pragma once

#include <optional>
#include <span>
#include <vector>

#include "de/calibrated_test.hpp"
#include "de/expansion.hpp"
#include "de/gamma_effects.hpp"
#include "de/gene_model.hpp"
#include "de/size_step.hpp"
#include "de/working_model.hpp"

namespace cellwarp::de {

/// What a logistic or negative binomial fit needs of a gene, beside the sums of each pass.
struct Response {
  /// Logistic: a local vector of the columns' sums over the detected cells.
  std::vector<double> detected;
  /// Negative binomial.
  std::optional<CountHistogram> histogram;
};

struct LaplaceOptions {
  bool tilts_coefficients = true;
  bool gamma_effects = false;
};

/// One gene's logistic or negative binomial mixed model, fitted by iterated reweighting.
///
/// It never touches cells. It names a point, is handed the sums of one pass there, solves the
/// working model that they define, and moves. So many genes can share each pass.
class LaplaceFit {
 public:
  /// `intercepts` is where each unit's linear predictor starts.
  LaplaceFit(const ModelStructure& model, Response response, std::span<const double> intercepts,
             const LaplaceOptions& options);

  bool is_done() const { return is_done_; }
  /// Writes the coefficients of the next pass, and returns its size.
  float request(std::span<float> coefficients);
  void advance(std::span<const double> sums, WorkingModel& working);
  const Estimates& estimates() const { return estimates_; }

  /// Goes on to another model with normal effects, from the last pass of this one.
  void restart(const ModelStructure& model, WorkingModel& working);
  /// A score-type test, for a fit of the reduced model: `full` is linearised where this fit ended.
  ContrastTest test(const ModelStructure& full, const Matrix<double>& contrast,
                    WorkingModel& working) const;

 private:
  /// `sums` is empty if the expansion is left from another fit.
  void step(std::span<const double> sums, WorkingModel& working);
  bool holds_variances() const;
  /// Each of these returns what the step in the variances gains, or leaves to gain.
  double solve_with_normal_effects(WorkingModel& working, bool holds_variances);
  double step_variances_with_care(WorkingModel& working);
  double solve_with_gamma_effects(bool holds_variance);
  double find_relaxation();
  void move_point(double relaxation);
  void record(WorkingModel& working, bool converged, double gain_to_come);
  bool leaves_for_other_maximum(WorkingModel& working);

  const ModelStructure* model_;
  Response response_;
  bool tilts_coefficients_;
  std::optional<GammaEffects> gamma_;

  Expansion expansion_;
  std::vector<double> variances_;
  double log_size_ = 0;
  /// (Random dimension, random dimension) x units.
  Matrix<double> unit_covariances_;
  std::vector<double> tilt_;
  /// From the point to the working model's solution, now and one pass ago.
  std::vector<double> move_;
  std::vector<double> last_move_;
  double relaxation_ = 1;
  /// The coefficients that the point stands for; empty before the first solution.
  std::vector<double> coefficients_;
  double last_gain_ = 0;
  /// The trust region of the variances, as a relative change, and their last step within it.
  double radius_ = 0;
  std::vector<double> last_variance_step_;

  int steps_ = 0;
  bool is_far_ = true;
  bool has_looked_elsewhere_ = false;
  bool is_done_ = false;
  Estimates estimates_;
};

}  // namespace cellwarp::de
