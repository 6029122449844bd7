#include "walk/label_edges.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/parallel.hpp"

namespace cellwarp::walking {
namespace {

constexpr Index cells_per_task = 32;

Index cell_of_row(std::span<const Index> cells, Index row) {
  return cells.empty() ? row : cells[row];
}

double sum_of(std::span<const float> counts) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (std::size_t i = 0; i < counts.size(); ++i) {
    total += counts[i];
  }
  return total;
}

/// Calls `visit(cell, gene, value)` with ln(1 + counts per 10,000) of each gene that has a weight.
template <class Visit>
void scan_expression(const Context& context, const CountSource& by_cell,
                     std::span<const Index> cells, SparseView weights, const Visit& visit) {
  by_cell.scan(context, block_entries, [&](const CountBlock& block) {
    for (Index row = 0; row < block.matrix.rows; ++row) {
      const Index cell = cell_of_row(cells, block.first + row);
      const auto genes = block.matrix.row_indices(row);
      const auto counts = block.matrix.row_values(row);
      const double scale = 1e4 / sum_of(counts);
      for (std::size_t i = 0; cell >= 0 && i < genes.size(); ++i) {
        if (!weights.row_indices(genes[i]).empty()) {
          visit(cell, genes[i], std::log1p(counts[i] * scale));
        }
      }
    }
  });
}

Matrix<float> expression_means(const Context& context, const CountSource& by_cell,
                               std::span<const Index> cells, SparseView weights,
                               const std::vector<bool>& measured) {
  std::vector<double> sums(weights.rows);
  std::vector<double> squares(weights.rows);
  scan_expression(context, by_cell, cells, weights, [&](Index, Index gene, double value) {
    sums[gene] += value;
    squares[gene] += value * value;
  });

  const auto count = static_cast<double>(std::ranges::count(measured, true));
  std::vector<double> inverse_sd(weights.rows);
  std::vector<double> offsets(weights.cols);
  std::vector<double> total_weights(weights.cols);
  for (Index gene = 0; gene < weights.rows; ++gene) {
    const double variance = (squares[gene] - sums[gene] * sums[gene] / count) / (count - 1);
    inverse_sd[gene] = variance > 1e-12 ? 1 / std::sqrt(variance) : 0;
    for (Index entry = weights.offsets[gene]; entry < weights.offsets[gene + 1]; ++entry) {
      offsets[weights.indices[entry]] +=
          weights.values[entry] * inverse_sd[gene] * sums[gene] / count;
      total_weights[weights.indices[entry]] += std::abs(weights.values[entry]);
    }
  }

  Matrix<float> means(std::ssize(measured), weights.cols, 0);
  scan_expression(context, by_cell, cells, weights, [&](Index cell, Index gene, double value) {
    for (Index entry = weights.offsets[gene]; entry < weights.offsets[gene + 1]; ++entry) {
      means(cell, weights.indices[entry]) +=
          static_cast<float>(weights.values[entry] * inverse_sd[gene] * value);
    }
  });
  for (Index cell = 0; cell < means.rows(); ++cell) {
    for (Index label = 0; measured[cell] && label < means.cols(); ++label) {
      if (total_weights[label] > 0) {
        means(cell, label) =
            static_cast<float>((means(cell, label) - offsets[label]) / total_weights[label]);
      }
    }
  }
  return means;
}

}  // namespace

WeightedShares::WeightedShares(const Context& context, SparseView weights, Index cells)
    : context_(context), weights_(weights), shares_(cells, weights.cols, 0) {
  for (Index feature = 0; feature < weights.rows; ++feature) {
    uses_.push_back(weights.row_indices(feature).empty() ? Use::none : Use::weighted);
  }
}

void WeightedShares::watch(Index feature) {
  if (uses_[feature] == Use::weighted) {
    uses_[feature] = Use::watched;
    watched_.resize(uses_.size());
  }
}

void WeightedShares::add(const CountBlock& block, std::span<const Index> cells) {
  const SparseView& matrix = block.matrix;
  std::vector<Sightings> sightings(ceil_div(matrix.rows, cells_per_task));
  parallel_ranges(context_, matrix.rows, cells_per_task, [&](Index begin, Index end, int) {
    std::vector<std::int32_t> hits;
    for (Index row = begin; row < end; ++row) {
      if (const Index cell = cell_of_row(cells, block.first + row); cell >= 0) {
        add_cell(cell, matrix.row_indices(row), matrix.row_values(row), hits,
                 sightings[begin / cells_per_task]);
      }
    }
  });
  for (const Sightings& of_task : sightings) {
    for (const auto& [feature, share] : of_task) {
      watched_[feature].push_back(share);
    }
  }
}

void WeightedShares::add_cell(Index cell, std::span<const std::int32_t> features,
                              std::span<const float> counts, std::vector<std::int32_t>& hits,
                              Sightings& sightings) {
  // The few entries that matter are picked out first, without a branch.
  hits.resize(std::max(hits.size(), features.size()));
  std::int32_t* next_hit = hits.data();
  const Use* uses = uses_.data();
  for (std::int32_t entry = 0; entry < std::ssize(features); ++entry) {
    *next_hit = entry;
    next_hit += uses[features[entry]] == Use::none ? 0 : 1;
  }

  const double total = sum_of(counts);
  if (total <= 0) {
    return;
  }
  std::vector<double> sums(weights_.cols);
  for (const std::int32_t hit : std::span(hits.data(), next_hit)) {
    const std::int32_t feature = features[hit];
    for (Index entry = weights_.offsets[feature]; entry < weights_.offsets[feature + 1]; ++entry) {
      sums[weights_.indices[entry]] += double{counts[hit]} * weights_.values[entry];
    }
    if (uses[feature] == Use::watched) {
      sightings.push_back(
          {feature, {static_cast<std::int32_t>(cell), static_cast<float>(counts[hit] / total)}});
    }
  }
  std::ranges::transform(sums, shares_.row(cell).begin(),
                         [&](double sum) { return static_cast<float>(sum / total); });
}

Matrix<float> gene_matrix_shares(const Context& context, const GeneMatrix& matrix,
                                 SparseView weights, std::vector<bool>& has_counts) {
  const auto by_cell = orient(context, *matrix.counts, Axis::cells);
  std::vector<bool> measured(has_counts.size());
  WeightedShares activity(context, weights, matrix.is_expression ? 0 : std::ssize(measured));
  by_cell->scan(context, block_entries, [&](const CountBlock& block) {
    for (Index row = 0; row < block.matrix.rows; ++row) {
      const Index cell = cell_of_row(matrix.cells, block.first + row);
      if (cell >= 0 && !block.matrix.row_indices(row).empty()) {
        measured[cell] = has_counts[cell] = true;
      }
    }
    if (!matrix.is_expression) {
      activity.add(block, matrix.cells);
    }
  });
  return matrix.is_expression ? expression_means(context, *by_cell, matrix.cells, weights, measured)
                              : activity.take_shares();
}

void exclude_foreign_cells(const WalkData& data, const MarkerWeights& markers,
                           Matrix<float>& shares) {
  for (Index label = 0; label < shares.cols(); ++label) {
    const std::vector<bool>& is_member = data.label_sets[markers.sets[label]].cells;
    for (Index cell = 0; cell < std::ssize(is_member); ++cell) {
      if (!is_member[cell]) {
        shares(cell, label) = -std::numeric_limits<float>::infinity();
      }
    }
  }
}

std::vector<Index> columns_with_edges(const Matrix<float>& shares) {
  std::vector<Index> columns;
  for (Index column = 0; column < shares.cols(); ++column) {
    for (Index cell = 0; cell < shares.rows(); ++cell) {
      if (shares(cell, column) > 0) {
        columns.push_back(column);
        break;
      }
    }
  }
  return columns;
}

Matrix<float> to_edges(const Context& context, const Matrix<float>& shares,
                       std::span<const Index> columns, std::span<const double> weights) {
  Matrix<float> edges(shares.rows(), std::ssize(columns));
  constexpr Index rows_per_task = 4096;
  parallel_ranges(context, shares.rows(), rows_per_task, [&](Index begin, Index end, int) {
    for (Index cell = begin; cell < end; ++cell) {
      for (Index i = 0; i < edges.cols(); ++i) {
        edges(cell, i) = static_cast<float>(weights[i]) * std::max(0.0F, shares(cell, columns[i]));
      }
    }
  });
  return edges;
}

}  // namespace cellwarp::walking
