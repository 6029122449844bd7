#include "walk/permutations.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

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

/// Items to draw from, each behind the time at which its clock rings.
using Pool = std::vector<std::pair<double, Index>>;

/// Takes `count` items out of the pool. Those whose exponential clocks ring first are a weighted
/// draw without replacement.
template <class WeightOf>
std::vector<Index> draw(Pool& pool, Index count, const WeightOf& weight_of, Random& random) {
  for (auto& [time, item] : pool) {
    time = -std::log(random.uniform()) / weight_of(item);
  }
  const auto first = pool.end() - count;
  std::ranges::nth_element(pool, first, std::greater());
  auto drawn = std::ranges::subrange(first, pool.end()) | std::views::values |
               std::ranges::to<std::vector>();
  pool.erase(first, pool.end());
  return drawn;
}

void redraw_column(const Matrix<float>& edges, const Matrix<float>& weights,
                   std::span<const Index> cells, Index label, Random& random,
                   Matrix<float>& result) {
  std::array<Index, bins> sizes = {};
  Pool pool;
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
    const auto weight_of = [&](Index cell) { return weights(cell, bin / 2); };
    for (const Index cell : draw(pool, sizes[bin], weight_of, random)) {
      result(cell, label) = static_cast<float>((bin + random.uniform()) / bins);
    }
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

SetPermutation::SetPermutation(std::span<const IntervalSet> sets) {
  std::map<std::string, std::size_t> positions;
  for (const IntervalSet& set : sets) {
    std::set<std::size_t> members;
    for (const Interval& interval : set.intervals) {
      const auto [entry, is_new] = positions.try_emplace(peak_name(interval), regions_.size());
      if (is_new) {
        regions_.push_back(interval);
        holders_.push_back(0);
      }
      holders_[entry->second] += members.insert(entry->second).second ? 1 : 0;
    }
    sizes_.push_back(std::ssize(members));
  }
}

std::vector<IntervalSet> SetPermutation::redraw(Workers workers, Random random) const {
  std::vector<IntervalSet> sets(sizes_.size());
  parallel_for(workers, std::ssize(sets), [&](Index set, int) {
    Random stream = random.fork(set);
    Pool pool(regions_.size());
    std::ranges::iota(pool | std::views::values, 0);
    const auto weight_of = [&](Index region) { return holders_[region]; };
    for (const Index region : draw(pool, sizes_[set], weight_of, stream)) {
      sets[set].intervals.push_back(regions_[region]);
    }
  });
  return sets;
}

Matrix<double> permutation_z(const Context& context, const WalkOptions& options,
                             const Matrix<double>& observed,
                             const std::function<Matrix<double>(Random)>& influence_by_chance) {
  Stage stage(context, "permutations", options.permutations);
  std::vector<double> sums(observed.size());
  std::vector<double> squares(observed.size());
  for (Index round = 0; round < options.permutations; ++round) {
    const Matrix<double> influence = influence_by_chance(Random(options.seed, round));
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
