#include "core/random_matrix.hpp"
#include "doctor/probes.hpp"
#include "stats/count_models.hpp"

namespace cellwarp::doctor {
namespace {

std::vector<double> probe_count_regression(const Context& context) {
  constexpr Index rows = 101;
  constexpr Index samples = 23;
  Random random(1);
  Matrix<float> counts(rows, samples);
  for (float& count : counts.values()) {
    count = static_cast<float>(random.below(30));
  }
  Matrix<double> design = random_normal_matrix<double>(samples, 3, Random(2));
  for (Index sample = 0; sample < samples; ++sample) {
    design(sample, 0) = 1;
  }
  const Matrix<double> log_offsets = random_normal_matrix<double>(rows, samples, Random(3));

  stats::CountModels models(context, counts, design, log_offsets);
  std::vector<double> results;
  for (const CountFit& fit : models.fit(std::vector<double>(rows, 0.3))) {
    results.insert(results.end(), {fit.deviance, fit.log_likelihood, fit.log_determinant});
  }
  const Matrix<double> coefficients = models.coefficients();
  results.insert(results.end(), coefficients.values().begin(), coefficients.values().end());
  return results;
}

}  // namespace

void add_count_regression_probes(std::vector<Probe>& probes) {
  probes.push_back({"negative-binomial regression", 1e-9, probe_count_regression});
}

}  // namespace cellwarp::doctor
