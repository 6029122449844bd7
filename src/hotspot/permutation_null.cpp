#include "hotspot/permutation_null.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "core/parallel.hpp"
#include "stats/tails.hpp"

namespace cellwarp::hotspot {
namespace {

/// Triangles only set a small part of the skewness, so a sample of this many nodes is enough.
constexpr Index triangle_sample = 2048;
constexpr Index nodes_per_task = 256;

/// The product of the three weights, summed over the triangles that start at a node. `weight_to`
/// is all zeros before and after.
double triangles_from(Index node, SparseView edges, const Strata& strata,
                      std::span<float> weight_to) {
  const auto rows = edges.row_indices(node);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    weight_to[rows[i]] = edges.row_values(node)[i];
  }
  double total = 0;
  for (const std::int32_t row : rows) {
    const Index second = strata.node_of_row[row];
    float paths = 0;
#pragma omp simd reduction(+ : paths)
    for (Index edge = edges.offsets[second]; edge < edges.offsets[second + 1]; ++edge) {
      paths += edges.values[edge] * weight_to[edges.indices[edge]];
    }
    total += weight_to[row] * paths;
  }
  for (const std::int32_t row : rows) {
    weight_to[row] = 0;
  }
  return total;
}

double estimate_cube_trace(const Context& context, SparseView edges, const Strata& strata) {
  const Index sample = std::min(edges.rows, triangle_sample);
  std::vector<double> triangles(sample);
  std::vector<Array<float>> weight_to(context.threads());
  parallel_ranges(context, sample, nodes_per_task, [&](Index begin, Index end, int worker) {
    weight_to[worker].resize(edges.rows, 0);
    for (Index i = begin; i < end; ++i) {
      triangles[i] = triangles_from(i * edges.rows / sample, edges, strata, weight_to[worker]);
    }
  });
  constexpr double walks_per_triangle = 6;
  return walks_per_triangle * std::accumulate(triangles.begin(), triangles.end(), 0.0) *
         edges.rows / sample;
}

/// A sparse gene's H moves in steps, one for each pair of neighbours that detect it, and a step is
/// about `skewness` standard deviations. Without half a step taken off, a gene with no such pair
/// would get a small p-value on a large graph. The correction fades as pairs become common.
double continuity_correction(double skewness) {
  const double square = skewness * skewness;
  return skewness / 2 * square / (square + 16);
}

}  // namespace

PermutationNull::PermutationNull(const Context& context, const CellGraph& graph, SparseView edges,
                                 const Strata& strata, const Projection& projection)
    : cells_(static_cast<double>(graph.cells())),
      triangles_(estimate_cube_trace(context, edges, strata)),
      strata_(strata.count()) {
  for (const double degree : graph.degrees()) {
    degree_sum_ += degree;
    degree_squares_ += degree * degree;
  }
  std::vector<std::vector<Link>> links(strata.count());
  parallel_for(context, strata.groups() + strata.count(), [&](Index task, int) {
    if (task < strata.groups()) {
      find_mean_factors(strata, projection, task);
    } else {
      const auto stratum = static_cast<std::int32_t>(task - strata.groups());
      links[stratum] = links_from(stratum, edges, strata);
    }
  });
  for (const Link& link : links | std::views::join) {
    links_.push_back(link);
    weight_squares_ += link.weight_squares;
  }
}

std::vector<PermutationNull::Link> PermutationNull::links_from(std::int32_t stratum,
                                                               SparseView edges,
                                                               const Strata& strata) {
  std::vector<Link> links(strata.count());
  for (std::int32_t other = 0; other < strata.count(); ++other) {
    links[other] = {stratum, other};
  }
  const Index first_row = strata.runs[strata.stratum_runs[stratum]].first;
  const Index end_row = strata.runs[strata.stratum_runs[stratum + 1] - 1].end;
  for (Index row = first_row; row < end_row; ++row) {
    // The nodes of a stratum lie too far apart for the hardware to foresee them.
    const Index upcoming = edges.offsets[strata.node_of_row[std::min(row + 4, end_row - 1)]];
    __builtin_prefetch(edges.indices + upcoming);
    __builtin_prefetch(edges.values + upcoming);
    const Index node = strata.node_of_row[row];
    for (Index edge = edges.offsets[node]; edge < edges.offsets[node + 1]; ++edge) {
      Link& link = links[strata.stratum_of_row[edges.indices[edge]]];
      const double weight = edges.values[edge];
      link.weight_squares += weight * weight;
      link.weight_cubes += weight * weight * weight;
    }
  }
  std::erase_if(links, [](const Link& link) { return link.weight_squares == 0; });
  links.shrink_to_fit();
  return links;
}

/// With M = I - QQ' and independent noise, the mean of 2H is the sum over cells of (MSM)_ii times
/// the variance, and a stratum's variance is its sum of r^2 over its sum of M_ii.
void PermutationNull::find_mean_factors(const Strata& strata, const Projection& projection,
                                        Index group) {
  const MatrixView<const float> q = projection.basis();
  const MatrixView<const float> sq = projection.smoothed_basis();
  const Index rank = q.cols;
  const Index first_stratum = strata.stratum_of_row[strata.first_row(group)];
  const Index count = strata.stratum_of_row[strata.end_row(group) - 1] + 1 - first_stratum;

  // Q'Q and the trace of Q'SQ over each stratum's rows, and Q'SQ over the group's.
  Matrix<double> grams(count, rank * rank, 0);
  std::vector<double> traces(count, 0);
  std::vector<double> form(rank * rank, 0);
  for (Index row = strata.first_row(group); row < strata.end_row(group); ++row) {
    const Index stratum = strata.stratum_of_row[row] - first_stratum;
    ++strata_[first_stratum + stratum].cells;
    for (Index i = 0; i < rank; ++i) {
      const double value = q(row, i);
      traces[stratum] += value * sq(row, i);
      for (Index j = 0; j <= i; ++j) {
        grams(stratum, i * rank + j) += value * q(row, j);
        form[i * rank + j] += value * sq(row, j);
      }
    }
  }

  for (Index stratum = 0; stratum < count; ++stratum) {
    double diagonal_sum = -2 * traces[stratum];
    double freedom = strata_[first_stratum + stratum].cells;
    for (Index i = 0; i < rank; ++i) {
      freedom -= grams(stratum, i * rank + i);
      for (Index j = 0; j <= i; ++j) {
        diagonal_sum += (i == j ? 1 : 2) * grams(stratum, i * rank + j) * form[i * rank + j];
      }
    }
    strata_[first_stratum + stratum].mean_factor = freedom > 0.5 ? diagonal_sum / freedom / 2 : 0;
  }
}

/// The variance of H when all cells are shuffled.
double PermutationNull::unstratified_variance(const PowerSums& total) const {
  const double n = cells_;
  const double s0_squared = degree_sum_ * degree_sum_;
  const double s1 = 4 * weight_squares_;
  const double s2 = 4 * degree_squares_;
  const double kurtosis = n * total.fourths / (total.squares * total.squares);
  const double second_moment = (n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * s0_squared) -
                                kurtosis * ((n * n - n) * s1 - 2 * n * s2 + 6 * s0_squared)) /
                               ((n - 1) * (n - 2) * (n - 3));
  const double half_variance = total.squares / n / 2;
  return half_variance * half_variance * (second_moment - s0_squared / ((n - 1) * (n - 1)));
}

double PermutationNull::log_tail(double h, std::span<const PowerSums> sums) const {
  PowerSums total;
  double mean = 0;
  std::vector<PowerSums> means(sums.size());
  for (std::size_t a = 0; a < sums.size(); ++a) {
    total.squares += sums[a].squares;
    total.fourths += sums[a].fourths;
    mean += strata_[a].mean_factor * sums[a].squares;
    means[a] = {sums[a].squares / strata_[a].cells, sums[a].cubes / strata_[a].cells};
  }

  // The mean of r_i^2 r_j^2 over pairs of different cells.
  const auto pair_mean = [](const PowerSums& sum, double cells) {
    return (sum.squares * sum.squares - sum.fourths) / (cells * (cells - 1));
  };
  double shuffled_squares = 0;
  double independent_squares = 0;
  double independent_cubes = 0;
  for (const Link& link : links_) {
    const double product = means[link.a].squares * means[link.b].squares;
    shuffled_squares +=
        link.weight_squares *
        (link.a == link.b ? pair_mean(sums[link.a], strata_[link.a].cells) : product);
    independent_squares += link.weight_squares * product;
    independent_cubes += link.weight_cubes * means[link.a].cubes * means[link.b].cubes;
  }

  const double unstratified = unstratified_variance(total);
  const double unstratified_squares = weight_squares_ * pair_mean(total, cells_);
  // Below this share H hardly varies, as on a complete graph, and what is left is rounding.
  if (!(shuffled_squares > 0 && unstratified_squares > 0 &&
        unstratified > 1e-6 * unstratified_squares)) {
    return 0;
  }
  const double z = (h - mean) / std::sqrt(unstratified * shuffled_squares / unstratified_squares);

  const double spread = std::sqrt(independent_squares);
  const double pair_skewness = std::max(independent_cubes, 0.0) / (spread * spread * spread);
  const double triangle_skewness =
      triangles_ * spread / (weight_squares_ * weight_squares_ * total.squares / cells_);
  return stats::log_pearson3_tail(z - continuity_correction(pair_skewness),
                                  pair_skewness + triangle_skewness);
}

}  // namespace cellwarp::hotspot
