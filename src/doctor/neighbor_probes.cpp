#include "cellwarp/knn.hpp"
#include "core/random_matrix.hpp"
#include "doctor/probes.hpp"

namespace cellwarp::doctor {
namespace {

/// Clusters far from the origin and from each other leave a low-precision screen little room.
template <Index dimensions>
std::vector<double> probe_search(const Context& context) {
  Matrix<double> points = random_normal_matrix<double>(333, dimensions, Random(1));
  for (Index i = 0; i < points.rows(); ++i) {
    points(i, i % 2) += 300;
  }
  const NeighborGraph graph = nearest_neighbors(context, points.view(), {.k = 17});
  std::vector<double> results(graph.indices.values().begin(), graph.indices.values().end());
  results.insert(results.end(), graph.distances.values().begin(), graph.distances.values().end());
  return results;
}

}  // namespace

void add_neighbor_probes(std::vector<Probe>& probes) {
  probes.push_back({"nearest neighbours, 51 dimensions", 1e-13, probe_search<51>});
  probes.push_back({"nearest neighbours, 203 dimensions", 1e-13, probe_search<203>});
  probes.push_back({"nearest neighbours, k-d tree", 1e-13, probe_search<3>});
}

}  // namespace cellwarp::doctor
