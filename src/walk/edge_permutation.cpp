#include "walk/edge_permutation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "core/stage.hpp"

namespace cellwarp::walking {
namespace {

constexpr int bins = 10;
/// A cell's chance of being drawn depends on its own edges in bins twice as wide.
constexpr int wide_bins = bins / 2;

/// Bin b is (b / 10, (b + 1) / 10], and the last also takes what is larger.
int bin_of(float edge) {
  return static_cast<int>(std::ceil(std::min(edge, 1.0F) * bins)) - 1;
}

Matrix<float> draw_weights(const Matrix<float>& edges) {
  Matrix<float> weights(edges.rows(), wide_bins, 0.01F);
  for (Index cell = 0; cell < edges.rows(); ++cell) {
    for (const float edge : edges.row(cell)) {
      if (edge > 0) {
        weights(cell, bin_of(edge) / 2) += 0.5F / static_cast<float>(edges.cols());
      }
    }
  }
  return weights;
}

void redraw_column(const Matrix<float>& edges, const Matrix<float>& weights,
                   std::span<const Index> cells, Index label, Random& random,
                   Matrix<float>& result) {
  std::array<Index, bins> sizes = {};
  std::vector<std::pair<double, Index>> pool;
  for (const Index cell : cells) {
    if (edges(cell, label) > 0) {
      ++sizes[bin_of(edges(cell, label))];
    }
    result(cell, label) = 0;
    pool.emplace_back(0, cell);
  }
  for (int bin = bins - 1; bin >= 0; --bin) {
    if (sizes[bin] == 0) {
      continue;
    }
    // The cells whose exponential clocks ring first are a weighted draw without replacement.
    for (auto& [time, cell] : pool) {
      time = -std::log(random.uniform()) / weights(cell, bin / 2);
    }
    const auto drawn = pool.end() - sizes[bin];
    std::ranges::nth_element(pool, drawn, std::greater());
    for (auto entry = drawn; entry != pool.end(); ++entry) {
      result(entry->second, label) = static_cast<float>((bin + random.uniform()) / bins);
    }
    pool.erase(drawn, pool.end());
  }
}

}  // namespace

Matrix<float> EdgePermutation::redraw(Workers workers, Random random) const {
  const std::vector<std::int32_t>& groups = options.permutation_groups;
  std::map<std::int32_t, std::vector<Index>> members;
  for (Index cell = 0; cell < edges.rows(); ++cell) {
    if (const std::int32_t group = groups.empty() ? 0 : groups[cell]; group >= 0) {
      members[group].push_back(cell);
    }
  }
  const Matrix<float> weights = draw_weights(edges);
  Matrix<float> result = edges;
  parallel_for(workers, edges.cols(), [&](Index label, int) {
    Random stream = random.fork(label);
    const std::vector<bool>& is_own = sets[nodes.sets[label]].cells;
    for (const auto& [group, cells] : members) {
      std::vector<Index> own = cells;
      std::erase_if(own, [&](Index cell) { return !is_own.empty() && !is_own[cell]; });
      redraw_column(edges, weights, own, label, stream, result);
    }
  });
  return result;
}

Matrix<double> EdgePermutation::z_scores(
    const Context& context, const Matrix<double>& observed,
    const std::function<Matrix<double>(const Matrix<float>&)>& influence_of) const {
  Stage stage(context, "permutations", options.permutations);
  std::vector<double> sums(observed.size());
  std::vector<double> squares(observed.size());
  for (Index round = 0; round < options.permutations; ++round) {
    const Matrix<double> influence = influence_of(redraw(context, Random(options.seed, round)));
    for (Index i = 0; i < observed.size(); ++i) {
      const double excess = observed.values()[i] - influence.values()[i];
      sums[i] += excess;
      squares[i] += excess * excess;
    }
    stage.advance();
  }

  Matrix<double> z(observed.rows(), observed.cols());
  const auto rounds = static_cast<double>(options.permutations);
  for (Index i = 0; i < z.size(); ++i) {
    const double mean = sums[i] / rounds;
    const double variance = squares[i] / rounds - mean * mean;
    z.values()[i] = variance > 0 ? std::max(0.0, mean / std::sqrt(variance)) : std::nan("");
  }
  return z;
}

}  // namespace cellwarp::walking
