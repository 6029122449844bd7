#pragma once

#include <cstdint>
#include <vector>

#include "cellwarp/walk.hpp"
#include "walk/cell_graph.hpp"

namespace cellwarp::walking {

struct Homogeneity {
  /// NaN if all cells take one label.
  double value = 0;
  Index labels_used = 0;
};

/// How much more a cell's walk visits cells of its own label than others, in a flat walk: the log
/// of the median over labels of the median over their cells of that ratio of medians. Beyond about
/// a thousand cells, 16 of each label stand for it, chosen by priorities that depend on `seed`
/// alone.
Homogeneity measure_homogeneity(const Context& context, const CellGraph& graph,
                                const Matrix<float>& edges, const std::vector<bool>& has_counts,
                                double restart, std::uint64_t seed);

}  // namespace cellwarp::walking
