#include "de/random_effects.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "de/small_algebra.hpp"

namespace cellwarp::de {
namespace {

/// One level of one term.
struct Level {
  Index term = 0;
  Index cluster = 0;
  Index first_effect = 0;
};

Index find_root(std::vector<Level>& levels, Index level) {
  while (levels[level].cluster != level) {
    level = levels[level].cluster = levels[levels[level].cluster].cluster;
  }
  return level;
}

/// All levels, term by term, with their clusters. Fills units x terms of positions among them.
std::vector<Level> find_levels(const Design& design, const CellLayout& layout,
                               Matrix<Index>& unit_levels) {
  std::vector<Level> levels;
  unit_levels = Matrix<Index>(layout.units(), std::ssize(design.random));
  for (Index term = 0; term < unit_levels.cols(); ++term) {
    const Factor& factor = design.random[term].factor;
    for (Index unit = 0; unit < layout.units(); ++unit) {
      unit_levels(unit, term) = std::ssize(levels) + factor.codes[layout.unit_rows[unit]];
    }
    for (std::size_t level = 0; level < factor.levels.size(); ++level) {
      levels.push_back({.term = term, .cluster = std::ssize(levels)});
    }
  }
  for (Index unit = 0; unit < layout.units(); ++unit) {
    for (const Index level : unit_levels.row(unit)) {
      const Index root = find_root(levels, unit_levels(unit, 0));
      levels[find_root(levels, level)].cluster = root;
    }
  }
  for (Index level = 0; level < std::ssize(levels); ++level) {
    levels[level].cluster = find_root(levels, level);
  }
  return levels;
}

void number_effects(const Design& design, std::vector<Level>& levels, RandomEffects& random) {
  std::vector<Index> order(levels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index i) {
    const Index term_levels = std::ssize(design.random[levels[i].term].factor.levels);
    return std::tuple(levels[i].cluster, -term_levels, i);
  });
  std::vector<Index> cluster_sizes(levels.size());
  for (const Level& level : levels) {
    cluster_sizes[level.cluster] += random.blocks[level.term].size;
  }

  Index cluster_start = 0;
  Index cluster = -1;
  for (const Index i : order) {
    Level& level = levels[i];
    level.first_effect = random.size();
    if (level.cluster != cluster) {
      cluster = level.cluster;
      cluster_start = random.size();
    }
    const Effect effect{random.blocks[level.term], random.size(), cluster_start,
                        cluster_sizes[cluster]};
    random.effects.insert(random.effects.end(), effect.block.size, effect);
    random.widest_cluster = std::max(random.widest_cluster, effect.cluster_size);
  }
  for (Index i = random.size() - 1; i >= 0; --i) {
    Effect& effect = random.effects[i];
    const bool goes_on =
        i + 1 < effect.cluster_start + effect.cluster_size &&
        random.effects[i + 1].block.first_parameter == effect.block.first_parameter;
    effect.term_end = goes_on ? random.effects[i + 1].term_end : i + 1;
  }
  if (random.widest_cluster > RandomEffects::max_cluster_size) {
    fail_input(
        "the random terms link {} effects through shared cells, and the limit is {}; make the term "
        "with the fewest levels a fixed one",
        random.widest_cluster, RandomEffects::max_cluster_size);
  }
}

void sort_and_merge(std::vector<Index>& list) {
  std::ranges::sort(list);
  list.erase(std::unique(list.begin(), list.end()), list.end());
}

void find_patterns(RandomEffects& random) {
  random.neighbors.resize(random.size());
  const Matrix<Index>& effects = random.unit_effects;
  for (Index a = 0; a < effects.rows(); ++a) {
    for (Index b = 0; b < effects.rows(); ++b) {
      for (Index unit = 0; unit < effects.cols(); ++unit) {
        random.neighbors[effects(a, unit)].push_back(effects(b, unit));
      }
    }
  }
  random.below.resize(random.size());
  for (Index j = 0; j < random.size(); ++j) {
    std::vector<Index>& neighbors = random.neighbors[j];
    sort_and_merge(neighbors);
    std::vector<Index>& below = random.below[j];
    below.insert(below.end(), std::ranges::upper_bound(neighbors, j), neighbors.end());
    sort_and_merge(below);
    // Eliminating an effect links all of its later neighbours; the first of them inherits the rest.
    if (!below.empty()) {
      std::vector<Index>& heir = random.below[below.front()];
      heir.insert(heir.end(), below.begin() + 1, below.end());
    }
  }
}

double root_mean_square(const RandomTerm& term, Index column) {
  double squares = 0;
  for (Index row = 0; row < term.values.rows(); ++row) {
    squares += term.values(row, column) * term.values(row, column);
  }
  if (squares == 0) {
    fail_input("the random slope of {} is 0 in every cell; take it out of the formula",
               in_quotes(term.names[column]));
  }
  return std::sqrt(squares / static_cast<double>(term.values.rows()));
}

}  // namespace

RandomEffects::RandomEffects(const Design& design, const CellLayout& layout) {
  for (const RandomTerm& term : design.random) {
    if (term.values.cols() > max_block_size) {
      fail_input("the random term on {} has {} correlated effects, and the limit is {}; use '||'",
                 in_quotes(term.group), term.values.cols(), max_block_size);
    }
    blocks.push_back({term.values.cols(), parameters});
    parameters += blocks.back().parameters();
    for (Index column = 0; column < term.values.cols(); ++column) {
      column_scales.push_back(root_mean_square(term, column));
    }
  }

  Matrix<Index> unit_levels;
  std::vector<Level> levels = find_levels(design, layout, unit_levels);
  number_effects(design, levels, *this);

  unit_effects = Matrix<Index>(layout.random.rows(), layout.units());
  for (Index unit = 0; unit < layout.units(); ++unit) {
    Index column = 0;
    for (const Index level : unit_levels.row(unit)) {
      for (Index i = 0; i < blocks[levels[level].term].size; ++i) {
        unit_effects(column++, unit) = levels[level].first_effect + i;
      }
    }
  }
  Matrix<double> scaled = layout.random;
  for (Index column = 0; column < scaled.rows(); ++column) {
    scale(scaled.row(column), 1 / column_scales[column]);
  }
  columns = LocalColumns(std::move(scaled), layout.units());
  find_patterns(*this);
}

void RandomEffects::spread(std::span<const double> by_effect, std::span<double> local) const {
  for (Index column = 0; column < columns.size(); ++column) {
    const std::span<const double> z = columns[column];
    const std::span<const Index> effect_of_unit = unit_effects.row(column);
    for (std::size_t first = 0; first < z.size(); first += effect_of_unit.size()) {
      for (std::size_t unit = 0; unit < effect_of_unit.size(); ++unit) {
        local[first + unit] += z[first + unit] * by_effect[effect_of_unit[unit]];
      }
    }
  }
}

void RandomEffects::collect(std::span<const double> local, std::span<double> by_effect) const {
  for (Index column = 0; column < columns.size(); ++column) {
    const std::span<const double> z = columns[column];
    const std::span<const Index> effect_of_unit = unit_effects.row(column);
    for (std::size_t first = 0; first < z.size(); first += effect_of_unit.size()) {
      for (std::size_t unit = 0; unit < effect_of_unit.size(); ++unit) {
        by_effect[effect_of_unit[unit]] += z[first + unit] * local[first + unit];
      }
    }
  }
}

}  // namespace cellwarp::de
