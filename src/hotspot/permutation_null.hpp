#pragma once

#include <vector>

#include "cellwarp/cell_graph.hpp"
#include "hotspot/projection.hpp"
#include "hotspot/strata.hpp"

namespace cellwarp::hotspot {

/// Sums of the powers of one gene's projected residuals r over a stratum.
struct PowerSums {
  double squares = 0;
  double cubes = 0;
  double fourths = 0;
};

/// The distribution of H = r'Sr / 2 when cells are shuffled within strata, from its first three
/// moments. With one stratum and only the mean projected out, the first two are the exact ones of
/// Moran's I (Cliff and Ord 1981). docs/hotspot-test.md gives the formulas.
class PermutationNull {
 public:
  /// `edges` lists each edge once, as `AutocorrelationDesign` does.
  PermutationNull(const Context& context, const CellGraph& graph, SparseView edges,
                  const Strata& strata, const Projection& projection);

  /// The sum of the squared weights of the edges.
  double weight_squares() const { return weight_squares_; }
  double mean_degree() const { return degree_sum_ / cells_; }

  /// The natural logarithm of the chance of an H this large. `sums` has an element for each
  /// stratum.
  double log_tail(double h, std::span<const PowerSums> sums) const;

 private:
  struct Stratum {
    double cells = 0;
    /// The mean of H is the sum over strata of this times the sum of r^2.
    double mean_factor = 0;
  };

  /// The edges between two strata, or within one.
  struct Link {
    std::int32_t a = 0;
    std::int32_t b = 0;
    double weight_squares = 0;
    double weight_cubes = 0;
  };

  static std::vector<Link> links_from(std::int32_t stratum, SparseView edges, const Strata& strata);
  void find_mean_factors(const Strata& strata, const Projection& projection, Index group);
  double unstratified_variance(const PowerSums& total) const;

  double cells_;
  double degree_sum_ = 0;
  double degree_squares_ = 0;
  double weight_squares_ = 0;
  /// trace(S^3).
  double triangles_;
  std::vector<Stratum> strata_;
  std::vector<Link> links_;
};

}  // namespace cellwarp::hotspot
