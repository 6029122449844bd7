#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cellwarp/context.hpp"

namespace cellwarp::doctor {

/// Runs one primitive on seeded input of an awkward shape, and returns its results as numbers.
struct Probe {
  std::string name;
  /// The difference allowed between devices, as a share of the largest result.
  double tolerance;
  std::function<std::vector<double>(const Context&)> run;
};

// Each is defined in the file of its name.
void add_association_probes(std::vector<Probe>& probes);
void add_count_regression_probes(std::vector<Probe>& probes);
void add_dense_probes(std::vector<Probe>& probes);
void add_hotspot_probes(std::vector<Probe>& probes);
void add_jaccard_probes(std::vector<Probe>& probes);
void add_likelihood_probes(std::vector<Probe>& probes);
void add_sparse_probes(std::vector<Probe>& probes);
void add_neighbor_probes(std::vector<Probe>& probes);
void add_group_sum_probes(std::vector<Probe>& probes);

inline std::vector<Probe> all_probes() {
  std::vector<Probe> probes;
  add_dense_probes(probes);
  add_count_regression_probes(probes);
  add_hotspot_probes(probes);
  add_sparse_probes(probes);
  add_jaccard_probes(probes);
  add_neighbor_probes(probes);
  add_association_probes(probes);
  add_group_sum_probes(probes);
  add_likelihood_probes(probes);
  return probes;
}

}  // namespace cellwarp::doctor
