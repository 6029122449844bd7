#include "backend/cpu/residual_kernels.hpp"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/residual_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backend/cpu/tile_row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace cellwarp::cpu::HWY_NAMESPACE {
namespace {

GeneSums sum_entries(const float* values, const std::int32_t* cells, Index count,
                     const double* predictors) {
  double sum = 0;
  double squares = 0;
  double products = 0;
#pragma omp simd reduction(+ : sum, squares, products)
  for (Index i = 0; i < count; ++i) {
    const double value = values[i];
    sum += value;
    squares += value * value;
    products += value * predictors[cells[i]];
  }

  int unlike_first = 0;
  int negative = 0;
  int fractional = 0;
  const float first = count > 0 ? values[0] : 0;
#pragma omp simd reduction(+ : unlike_first, negative, fractional)
  for (Index i = 0; i < count; ++i) {
    unlike_first += values[i] != first ? 1 : 0;
    negative += values[i] < 0 ? 1 : 0;
    fractional += values[i] != std::rint(values[i]) ? 1 : 0;
  }
  return {count, sum, squares, products, unlike_first, negative, fractional};
}

/// Counts are gathered for this many cells at a time, in a buffer that stays in the nearest cache.
/// Written straight to their rows, they would each cost a miss.
constexpr Index staged_cells = 192;
constexpr Index floats_per_line = 16;
constexpr Index cells_ahead = 16;
constexpr Index edges_ahead = 24;
/// With fewer cells a node's neighbours are mostly in the L2 cache, and prefetching costs a fifth.
constexpr Index min_cells_to_prefetch = 40'000;

HWY_INLINE void prefetch_row(const float* tile, Index row) {
  for (Index column = 0; column < tile_columns; column += floats_per_line) {
    hwy::Prefetch(tile + row * tile_columns + column);
  }
}

/// The genes of a tile as they are expanded, cell by cell.
class alignas(64) Expansion {
 public:
  Expansion(const TileGenes& genes, Index first_cell)
      : cells_(genes.counts.indices.data()),
        values_(genes.counts.values.data()),
        genes_(genes.fits.size()) {
    for (Index gene = 0; gene < genes_; ++gene) {
      intercept_[gene] = genes.fits[gene].intercept;
      slope_[gene] = genes.fits[gene].slope;
      dispersion_[gene] = genes.fits[gene].dispersion;
      scale_[gene] = genes.fits[gene].scale;
      ends_[gene] = genes.counts.offsets[genes.first + gene + 1];
      const std::int32_t* start = cells_ + genes.counts.offsets[genes.first + gene];
      next_[gene] = std::lower_bound(start, cells_ + ends_[gene], first_cell) - cells_;
    }
  }

  template <NullModel model>
  HWY_NOINLINE void write(const ResidualRows& rows, Index begin, Index end, float* tile) {
    stage(begin, end);
    const std::int32_t* row_of_cell = rows.row_of_cell.data();
    const Index last_cell = rows.row_of_cell.size() - 1;
    for (Index cell = begin; cell < end; ++cell) {
      prefetch_row(tile, row_of_cell[std::min(cell + cells_ahead, last_cell)]);
      const float predictor = rows.predictors[cell];
      float* HWY_RESTRICT row = tile + row_of_cell[cell] * tile_columns;
      float* HWY_RESTRICT counts = staged_ + (cell - begin) * tile_columns;
#pragma omp simd
      for (Index gene = 0; gene < tile_columns; ++gene) {
        row[gene] = residual<model>(counts[gene], predictor, intercept_[gene], slope_[gene],
                                    dispersion_[gene], scale_[gene]);
      }
      TileRow::zero().store(counts);
    }
  }

 private:
  HWY_INLINE void stage(Index begin, Index end) {
    for (Index gene = 0; gene < genes_; ++gene) {
      const Index stop = ends_[gene];
      Index entry = next_[gene];
      for (; entry < stop && cells_[entry] < end; ++entry) {
        staged_[(cells_[entry] - begin) * tile_columns + gene] = values_[entry];
      }
      next_[gene] = entry;
      // The hardware does not follow this many streams.
      for (const Index lines : {1, 2}) {
        const Index ahead = std::min(entry + lines * floats_per_line, stop);
        hwy::Prefetch(cells_ + ahead);
        hwy::Prefetch(values_ + ahead);
      }
    }
  }

  /// All zeros between calls.
  float staged_[staged_cells * tile_columns] = {};
  /// The padding has a scale of 0.
  float intercept_[tile_columns] = {};
  float slope_[tile_columns] = {};
  float dispersion_[tile_columns] = {};
  float scale_[tile_columns] = {};
  Index next_[tile_columns];
  Index ends_[tile_columns];
  const std::int32_t* cells_;
  const float* values_;
  Index genes_;
};

/// Terms whose sums are held in registers at once: 12 vectors of 16 or 32, or 8 of 16.
constexpr Index held_terms = TileRow::lanes == 16 ? 6 : TileRow::lanes == 8 ? 3 : 1;

/// Adds a run's part of Q'y to `coefficients`, for the terms from `first_term` on.
template <Index terms>
HWY_INLINE void regress_run(const RowRun& run, DeviceMatrix<const float> basis, Index first_term,
                            const float* tile, double* coefficients) {
  for (; first_term + terms <= basis.cols(); first_term += terms) {
    TileRow sums[terms];
#pragma GCC unroll 8
    for (Index i = 0; i < terms; ++i) {
      sums[i] = TileRow::zero();
    }
    for (Index row = run.first; row < run.end; ++row) {
      const TileRow y = TileRow::load(tile + row * tile_columns);
#pragma GCC unroll 8
      for (Index i = 0; i < terms; ++i) {
        sums[i].add_product(basis(row, first_term + i), y);
      }
    }
#pragma GCC unroll 8
    for (Index i = 0; i < terms; ++i) {
      sums[i].add_to(coefficients + (first_term + i) * tile_columns);
    }
  }
  if constexpr (terms > 1) {
    regress_run<1>(run, basis, first_term, tile, coefficients);
  }
}

/// Returns Q'y, with the groups one below the other, and adds up degree times y^2.
HWY_NOINLINE Matrix<float> regress(const AutocorrelationDesign& design, const float* tile,
                                   double* degree_squares) {
  const Index rank = design.basis.cols();
  Matrix<double> exact(design.groups() * rank, tile_columns, 0);
  for (Index index = 0; index < design.runs.size(); ++index) {
    const RowRun run = design.runs[index];
    regress_run<held_terms>(run, design.basis, 0, tile, &exact(run.group * rank, 0));
    TileRow squares = TileRow::zero();
    for (Index row = run.first; row < run.end; ++row) {
      const TileRow y = TileRow::load(tile + row * tile_columns);
      squares.add_product(design.degrees[row], y * y);
    }
    squares.add_to(degree_squares);
  }
  Matrix<float> coefficients(exact.rows(), tile_columns);
  std::ranges::copy(exact.values(), coefficients.data());
  return coefficients;
}

template <bool prefetch>
HWY_NOINLINE void sum_edges_with(const AutocorrelationDesign& design, const float* tile,
                                 double* totals) {
  const Index* offsets = design.edges.offsets.data();
  const std::int32_t* neighbors = design.edges.indices.data();
  const float* weights = design.edges.values.data();
  const Index last_edge = design.edges.indices.size() - 1;
  for (Index first = 0; first < design.edges.rows; first += max_run_rows) {
    const Index last = std::min(first + max_run_rows, design.edges.rows);
    TileRow total = TileRow::zero();
    for (Index node = first; node < last; ++node) {
      TileRow around = TileRow::zero();
      const Index end = offsets[node + 1];
#pragma GCC unroll 2
      for (Index edge = offsets[node]; edge < end; ++edge) {
        if constexpr (prefetch) {
          prefetch_row(tile, neighbors[std::min(edge + edges_ahead, last_edge)]);
        }
        around.add_product(weights[edge], TileRow::load(tile + neighbors[edge] * tile_columns));
      }
      total.add_product(around, TileRow::load(tile + design.edge_owners[node] * tile_columns));
    }
    total.add_to(totals);
  }
}

/// Adds y'Sy / 2 to `totals`.
void sum_edges(const AutocorrelationDesign& design, const float* tile, double* totals) {
  const auto sum =
      design.edges.cols < min_cells_to_prefetch ? sum_edges_with<false> : sum_edges_with<true>;
  sum(design, tile, totals);
}

/// Writes a run's r to `projected`, which may be its y. With one group, it also adds
/// (y + r)' S Q Q' y to `removed`.
template <bool one_group>
HWY_NOINLINE void project_run(const RowRun& run, const AutocorrelationDesign& design,
                              const float* coefficients, const float* tile, float* projected,
                              double* removed) {
  const DeviceMatrix<const float> basis = design.basis;
  const DeviceMatrix<const float> smoothed_basis = design.smoothed_basis;
  TileRow removed_here = TileRow::zero();
  for (Index row = run.first; row < run.end; ++row) {
    TileRow fitted = TileRow::zero();
    TileRow smoothed = TileRow::zero();
    for (Index term = 0; term < basis.cols(); ++term) {
      const TileRow coefficient = TileRow::load(coefficients + term * tile_columns);
      fitted.add_product(basis(row, term), coefficient);
      if constexpr (one_group) {
        smoothed.add_product(smoothed_basis(row, term), coefficient);
      }
    }
    const TileRow y = TileRow::load(tile + row * tile_columns);
    const TileRow r = y - fitted;
    r.store(projected + (row - run.first) * tile_columns);
    if constexpr (one_group) {
      removed_here.add_product(y + r, smoothed);
    }
  }
  removed_here.add_to(removed);
}

HWY_NOINLINE void sum_powers(const RowRun& run, const float* projected, double* sums) {
  TileRow squares = TileRow::zero();
  TileRow cubes = TileRow::zero();
  TileRow fourths = TileRow::zero();
  for (Index row = 0; row < run.end - run.first; ++row) {
    const TileRow r = TileRow::load(projected + row * tile_columns);
    const TileRow square = r * r;
    squares = squares + square;
    cubes.add_product(square, r);
    fourths.add_product(square, square);
  }
  squares.add_to(sums + SumRows::moment(run.stratum, 2) * tile_columns);
  cubes.add_to(sums + SumRows::moment(run.stratum, 3) * tile_columns);
  fourths.add_to(sums + SumRows::moment(run.stratum, 4) * tile_columns);
}

}  // namespace

GeneFit fit_one_gene(const DeviceSparse& genes, Index gene, const FitDesign& design) {
  const Index count = genes.offsets[gene + 1] - genes.offsets[gene];
  const std::int32_t* cells = genes.indices.data() + genes.offsets[gene];
  const float* values = genes.values.data() + genes.offsets[gene];
  std::int32_t detections[max_depth_bins] = {};
  if (design.summary.model == NullModel::bernoulli) {
    for (Index i = 0; i < count; ++i) {
      ++detections[design.bins[cells[i]]];
    }
  }
  return fit_gene(sum_entries(values, cells, count, design.predictors.data()), detections,
                  design.summary);
}

void expand_cells(const TileGenes& genes, const ResidualRows& rows, Index begin, Index end,
                  float* tile) {
  Expansion expansion(genes, begin);
  with_residual_formula(rows.model, [&](auto model) {
    for (Index first = begin; first < end; first += staged_cells) {
      expansion.write<model>(rows, first, std::min(first + staged_cells, end), tile);
    }
  });
}

void sum_tile(const AutocorrelationDesign& design, float* tile, double* sums) {
  std::fill_n(sums, SumRows::count(design.strata()) * tile_columns, 0.0);
  double* edges = sums + SumRows::edges * tile_columns;
  double* projected_edges = sums + SumRows::projected_edges * tile_columns;
  const Matrix<float> coefficients =
      regress(design, tile, sums + SumRows::degree_squares * tile_columns);
  sum_edges(design, tile, edges);

  const bool one_group = design.groups() == 1;
  alignas(64) float scratch[max_run_rows * tile_columns];
  double removed[tile_columns] = {};
  for (Index index = 0; index < design.runs.size(); ++index) {
    const RowRun run = design.runs[index];
    float* projected = one_group ? scratch : tile + run.first * tile_columns;
    const auto project = one_group ? project_run<true> : project_run<false>;
    project(run, design, &coefficients(run.group * design.basis.cols(), 0), tile, projected,
            removed);
    sum_powers(run, projected, sums);
  }

  if (!one_group) {
    sum_edges(design, tile, projected_edges);
    return;
  }
  for (Index gene = 0; gene < tile_columns; ++gene) {
    projected_edges[gene] = edges[gene] - removed[gene] / 2;
  }
}

}  // namespace cellwarp::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cellwarp::cpu {

HWY_EXPORT(fit_one_gene);
HWY_EXPORT(expand_cells);
HWY_EXPORT(sum_tile);

GeneFit fit_one_gene(const DeviceSparse& genes, Index gene, const FitDesign& design) {
  return HWY_DYNAMIC_DISPATCH(fit_one_gene)(genes, gene, design);
}

void expand_cells(const TileGenes& genes, const ResidualRows& rows, Index begin, Index end,
                  float* tile) {
  HWY_DYNAMIC_DISPATCH(expand_cells)(genes, rows, begin, end, tile);
}

void sum_tile(const AutocorrelationDesign& design, float* tile, double* sums) {
  HWY_DYNAMIC_DISPATCH(sum_tile)(design, tile, sums);
}

}  // namespace cellwarp::cpu
#endif
