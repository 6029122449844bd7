#pragma once

// Studies drawn from the model, with known parameters.

#include <map>
#include <string>
#include <vector>

#include "cellwarp/abundance.hpp"

namespace cellwarp::test {

/// `lineages` inner nodes "L0", "L1", ..., each with `leaves_each` leaves "P0", "P1", ...
PopulationTree lineage_tree(Index lineages, Index leaves_each);

/// The covariate "case" alternates between samples.
SampleDesign case_control_design(Index samples);

/// Patients are seen twice, but for one who left, and controls once: "disease" and "follow_up".
SampleDesign follow_up_design(Index patients, Index controls);

struct Parameters {
  /// Nodes x (baseline and covariates), for the centred design.
  Matrix<double> effects;
  /// For the levels that have donor effects.
  std::vector<double> tau;
  std::vector<double> log_phi;
  /// With totals.
  std::vector<double> total_effects;
  double sigma_total = 0;
};

/// Baselines that differ, no effects, and the variation between people that blood usually shows.
Parameters quiet_parameters(const PopulationTree& tree, const SampleDesign& design,
                            std::uint64_t seed);

AbundanceStudy draw_study(const PopulationTree& tree, const SampleDesign& design,
                          const Parameters& parameters, double cells, std::uint64_t seed);

/// By label: the shares, changes and dispersions that the parameters imply, for 0/1 covariates.
std::map<std::string, double> true_values(const PopulationTree& tree, const SampleDesign& design,
                                          const Parameters& parameters);

/// Short chains, for tests that need many fits.
AbundanceOptions quick_options(AbundancePrior prior, std::uint64_t seed);

const PosteriorRow& row_labelled(const AbundanceResult& result, const std::string& label);

}  // namespace cellwarp::test
