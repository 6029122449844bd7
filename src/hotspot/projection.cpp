#include "hotspot/projection.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "core/parallel.hpp"

namespace cellwarp::hotspot {
namespace {

constexpr Index depth_degree = 5;
constexpr Index min_cells_per_term = 5;
constexpr Index column_chunk = 8;
constexpr Index rows_per_task = 2048;

using Vector = Array<double>;

double dot(const Vector& a, const Vector& b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < a.size(); ++i) {
    sum += a[i] * b[i];
  }
  return sum;
}

/// Gram-Schmidt over the cells of one group.
class GroupBasis {
 public:
  explicit GroupBasis(Index cells) : max_terms_(std::max<Index>(1, cells / min_cells_per_term)) {
    add(Vector(cells, 1));
  }

  const std::vector<Vector>& columns() const { return columns_; }

  /// Returns false if the column adds no direction, or there is no room for it.
  bool add(Vector column) {
    const double before = dot(column, column);
    for (const Vector& earlier : columns_) {
      const double overlap = dot(column, earlier);
      for (std::size_t i = 0; i < column.size(); ++i) {
        column[i] -= overlap * earlier[i];
      }
    }
    const double after = dot(column, column);
    if (after <= 1e-12 * before || std::ssize(columns_) == max_terms_) {
      return false;
    }
    const double scale = 1 / std::sqrt(after);
    for (double& value : column) {
      value *= scale;
    }
    columns_.push_back(std::move(column));
    return true;
  }

 private:
  Index max_terms_;
  std::vector<Vector> columns_;
};

/// The values of some cells, shifted and scaled to lie between -1 and 1.
Vector gather(std::span<const double> values, std::span<const std::int32_t> cells) {
  Vector column(cells.size());
  std::ranges::transform(cells, column.begin(), [&](std::int32_t cell) { return values[cell]; });
  const auto range = std::ranges::minmax(column);
  const double scale = range.max > range.min ? 2 / (range.max - range.min) : 0;
  for (double& value : column) {
    value = (value - range.min) * scale - 1;
  }
  return column;
}

GroupBasis make_group_basis(const Nuisance& nuisance, std::span<const std::int32_t> cells) {
  GroupBasis basis(std::ssize(cells));
  if (!nuisance.depth.empty()) {
    // Each degree is the one before times depth, which is better conditioned than plain powers.
    const Vector depth = gather(nuisance.depth, cells);
    for (Index degree = 1; degree <= depth_degree; ++degree) {
      Vector next(cells.size());
      std::ranges::transform(basis.columns().back(), depth, next.begin(), std::multiplies());
      if (!basis.add(std::move(next))) {
        break;
      }
    }
  }
  for (const std::span<const double> covariate : nuisance.numeric_covariates) {
    basis.add(gather(covariate, cells));
  }
  return basis;
}

void smooth_row(const CellGraph& graph, const Strata& strata, const Matrix<float>& basis,
                Index node, Index group, std::span<float> smoothed) {
  const auto neighbors = graph.weights().row_indices(node);
  const auto weights = graph.weights().row_values(node);
  const Index first_row = strata.first_row(group);
  const auto group_rows = static_cast<std::uint64_t>(strata.end_row(group) - first_row);
  for (Index first = 0; first < basis.cols(); first += column_chunk) {
    float sums[column_chunk] = {};
    for (std::size_t i = 0; i < neighbors.size(); ++i) {
      const Index row = strata.row_of_node[neighbors[i]];
      const float weight =
          static_cast<std::uint64_t>(row - first_row) < group_rows ? weights[i] : 0;
      const float* values = &basis(row, first);
#pragma GCC unroll 8
      for (Index column = 0; column < column_chunk; ++column) {
        sums[column] += weight * values[column];
      }
    }
    std::ranges::copy(sums, smoothed.begin() + first);
  }
}

}  // namespace

Projection::Projection(const Context& context, const CellGraph& graph, const Nuisance& nuisance,
                       const Strata& strata)
    : rank_(1 + (nuisance.depth.empty() ? 0 : depth_degree) +
            std::ssize(nuisance.numeric_covariates)),
      basis_(graph.cells(), round_up(rank_, column_chunk), 0),
      smoothed_(basis_.rows(), basis_.cols()) {
  parallel_for(context, strata.groups(), [&](Index group, int) {
    std::vector<std::int32_t> cells;
    for (Index row = strata.first_row(group); row < strata.end_row(group); ++row) {
      cells.push_back(graph.cell_of_node()[strata.node_of_row[row]]);
    }
    const GroupBasis basis = make_group_basis(nuisance, cells);
    for (Index i = 0; i < std::ssize(cells); ++i) {
      std::ranges::transform(basis.columns(), &basis_(strata.first_row(group) + i, 0),
                             [i](const Vector& column) { return static_cast<float>(column[i]); });
    }
  });

  parallel_ranges(context, graph.cells(), rows_per_task, [&](Index begin, Index end, int) {
    for (Index node = begin; node < end; ++node) {
      smooth_row(graph, strata, basis_, node, nuisance.group_of_cell[graph.cell_of_node()[node]],
                 smoothed_.row(strata.row_of_node[node]));
    }
  });
}

}  // namespace cellwarp::hotspot
