#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "cellwarp/cell_graph.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "graph/cell_label.hpp"

namespace cellwarp {
namespace {

constexpr Index rows_per_task = 256;

/// A distance and the cell that it leads to, so that sorting breaks ties by index.
using Candidate = std::pair<double, std::int32_t>;

void check_distance_shape(Index rows, Index cols, Index k) {
  if (rows != cols) {
    fail_input("the distances are {} x {}; they need one row and one column for each cell", rows,
               cols);
  }
  if (k < 1 || k >= rows) {
    fail_input("k is {}, but {} cells allow 1 to {} neighbours", k, rows, rows - 1);
  }
}

/// Removes the unused end of each row from a matrix laid out with `k` places a row.
void close_gaps(SparseMatrix& matrix, std::span<const Index> lengths, Index k) {
  for (Index row = 0; row < std::ssize(lengths); ++row) {
    const Index start = matrix.entries();
    for (Index place = 0; place < lengths[row]; ++place) {
      matrix.indices[start + place] = matrix.indices[row * k + place];
      matrix.values[start + place] = matrix.values[row * k + place];
    }
    matrix.offsets.push_back(start + lengths[row]);
  }
  matrix.indices.resize(matrix.entries());
  matrix.values.resize(matrix.entries());
}

/// `visit_row(cell, offer)` calls `offer(other, distance)` for each entry of a row.
template <class VisitRow>
SparseMatrix keep_nearest(const Context& context, Index cells, Index k,
                          std::span<const std::string> names, const VisitRow& visit_row) {
  SparseMatrix nearest{.cols = cells};
  nearest.indices.resize(cells * k);
  nearest.values.resize(cells * k);
  std::vector<Index> lengths(cells);

  parallel_ranges(context, cells, rows_per_task, [&](Index begin, Index end, int) {
    std::vector<Candidate> candidates;
    for (Index cell = begin; cell < end; ++cell) {
      candidates.clear();
      visit_row(cell, [&](Index other, double distance) {
        if (other == cell) {
          return;
        }
        if (!(distance >= 0)) {
          fail_input("the distance from {} to {} is {}; distances must be numbers of 0 or more",
                     graph::cell_label(names, cell), graph::cell_label(names, other), distance);
        }
        if (std::isfinite(distance)) {
          candidates.emplace_back(distance, static_cast<std::int32_t>(other));
        }
      });
      lengths[cell] = std::min(k, std::ssize(candidates));
      std::ranges::partial_sort(candidates, candidates.begin() + lengths[cell]);
      for (Index place = 0; place < lengths[cell]; ++place) {
        nearest.values[cell * k + place] = static_cast<float>(candidates[place].first);
        nearest.indices[cell * k + place] = candidates[place].second;
      }
    }
  });
  close_gaps(nearest, lengths, k);
  return nearest;
}

void distances_to_weights(std::span<float> row, double neighborhood_factor) {
  const auto place = static_cast<Index>(std::ceil(std::ssize(row) / neighborhood_factor));
  const double width = row[place - 1] == 0 ? 1 : row[place - 1];
  double total = 0;
  for (float& value : row) {
    const double relative = value / width;
    value = static_cast<float>(std::exp(-relative * relative));
    total += value;
  }
  for (float& value : row) {
    value = static_cast<float>(value / total);
  }
}

}  // namespace

SparseMatrix neighbor_distances(const NeighborGraph& graph, Index k) {
  if (k < 1 || k > graph.k()) {
    fail_input("k is {}, but the graph lists {} neighbours for each cell", k, graph.k());
  }
  SparseMatrix neighbors{.cols = graph.points()};
  neighbors.indices.resize(graph.points() * k);
  neighbors.values.assign(graph.points() * k, 1);
  for (Index cell = 0; cell < graph.points(); ++cell) {
    std::ranges::copy(graph.indices.row(cell).first(k), neighbors.indices.begin() + cell * k);
    if (!graph.distances.empty()) {
      std::ranges::copy(graph.distances.row(cell).first(k), neighbors.values.begin() + cell * k);
    }
    neighbors.offsets.push_back((cell + 1) * k);
  }
  return neighbors;
}

SparseMatrix neighbor_distances(const Context& context, SparseView distances, Index k,
                                std::span<const std::string> cell_names) {
  check_distance_shape(distances.rows, distances.cols, k);
  return keep_nearest(context, distances.rows, k, cell_names, [&](Index cell, const auto& offer) {
    for (Index entry = distances.offsets[cell]; entry < distances.offsets[cell + 1]; ++entry) {
      offer(distances.indices[entry], distances.values[entry]);
    }
  });
}

SparseMatrix neighbor_distances(const Context& context, MatrixView<const double> distances, Index k,
                                std::span<const std::string> cell_names) {
  check_distance_shape(distances.rows, distances.cols, k);
  return keep_nearest(context, distances.rows, k, cell_names, [&](Index cell, const auto& offer) {
    for (Index other = 0; other < distances.cols; ++other) {
      offer(other, distances(cell, other));
    }
  });
}

SparseMatrix unit_weights(SparseMatrix neighbors) {
  std::ranges::fill(neighbors.values, 1.0F);
  return neighbors;
}

SparseMatrix binary_weights(SparseMatrix weights) {
  std::ranges::replace_if(weights.values, [](float weight) { return weight > 0; }, 1.0F);
  return weights;
}

SparseMatrix gaussian_weights(const Context& context, SparseMatrix neighbors,
                              double neighborhood_factor) {
  if (!(neighborhood_factor >= 1) || std::isinf(neighborhood_factor)) {
    fail_input("the neighborhood factor is {}; it must be a number of at least 1",
               neighborhood_factor);
  }
  parallel_ranges(context, neighbors.rows(), rows_per_task, [&](Index begin, Index end, int) {
    float* values = neighbors.values.data();
    for (Index cell = begin; cell < end; ++cell) {
      const std::span row(values + neighbors.offsets[cell], values + neighbors.offsets[cell + 1]);
      if (!row.empty()) {
        distances_to_weights(row, neighborhood_factor);
      }
    }
  });
  return neighbors;
}

SparseMatrix merge_mutual_weights(SparseView weights) {
  SparseMatrix merged{.cols = weights.cols};
  for (std::int32_t cell = 0; cell < weights.rows; ++cell) {
    for (Index entry = weights.offsets[cell]; entry < weights.offsets[cell + 1]; ++entry) {
      const std::int32_t other = weights.indices[entry];
      const auto listed = weights.row_indices(other);
      const auto back = std::ranges::find(listed, cell);
      float weight = weights.values[entry];
      if (back != listed.end()) {
        weight = cell < other ? weight + weights.row_values(other)[back - listed.begin()] : 0;
      }
      merged.push(other, weight);
    }
    merged.end_row();
  }
  return merged;
}

}  // namespace cellwarp
