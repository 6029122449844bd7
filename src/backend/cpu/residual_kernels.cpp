#include "backend/cpu/residual_kernels.hpp"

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

template <NullModel model>
HWY_INLINE void standardize(const TileFits& fits, float predictor, float* HWY_RESTRICT row) {
#pragma omp simd
  for (Index gene = 0; gene < tile_columns; ++gene) {
    row[gene] = residual<model>(row[gene], predictor, fits.intercept[gene], fits.slope[gene],
                                fits.dispersion[gene], fits.scale[gene]);
  }
}

template <NullModel model>
void standardize_range(const TileFits& fits, const float* predictors, Index begin, Index end,
                       float* tile) {
  for (Index row = begin; row < end; ++row) {
    standardize<model>(fits, predictors[row], tile + row * tile_columns);
  }
}

/// Standardises the tile, and adds up degree times y^2 and each group's coefficients Q'y. One loop
/// does both, so that the sums hide behind the square roots.
template <NullModel model>
void standardize_and_regress(const TileFits& fits, const float* predictors,
                             const AutocorrelationDesign& design, float* tile,
                             double* degree_squares, Matrix<double>& coefficients) {
  const Index rank = design.basis.cols();
  Array<float> run_sums(rank * tile_columns);
  for (Index index = 0; index < design.runs.size(); ++index) {
    const RowRun run = design.runs[index];
    std::ranges::fill(run_sums, 0.0F);
    float* HWY_RESTRICT sums = run_sums.data();
    TileRow squares = TileRow::zero();
    for (Index row = run.first; row < run.end; ++row) {
      standardize<model>(fits, predictors[row], tile + row * tile_columns);
      const TileRow y = TileRow::load(tile + row * tile_columns);
      squares.add_product(design.degrees[row], y * y);
      const float* basis = design.basis.row(row);
      for (Index term = 0; term < rank; ++term) {
        TileRow sum = TileRow::load(sums + term * tile_columns);
        sum.add_product(basis[term], y);
        sum.store(sums + term * tile_columns);
      }
    }
    squares.add_to(degree_squares);
    for (Index term = 0; term < rank; ++term) {
      TileRow::load(sums + term * tile_columns).add_to(&coefficients(run.group * rank + term, 0));
    }
  }
}

/// Adds y'Sy / 2 to `totals`.
HWY_NOINLINE void sum_edges(const AutocorrelationDesign& design, const float* tile,
                            double* totals) {
  const Index* offsets = design.edges.offsets.data();
  const std::int32_t* neighbors = design.edges.indices.data();
  const float* weights = design.edges.values.data();
  for (Index first = 0; first < design.edges.rows; first += max_run_rows) {
    const Index last = std::min(first + max_run_rows, design.edges.rows);
    TileRow total = TileRow::zero();
    for (Index node = first; node < last; ++node) {
      TileRow around = TileRow::zero();
      const Index end = offsets[node + 1];
#pragma GCC unroll 2
      for (Index edge = offsets[node]; edge < end; ++edge) {
        around.add_product(weights[edge], TileRow::load(tile + neighbors[edge] * tile_columns));
      }
      total.add_product(around, TileRow::load(tile + design.edge_owners[node] * tile_columns));
    }
    total.add_to(totals);
  }
}

HWY_INLINE TileRow combine(const float* weights, const float* rows, Index count) {
  TileRow sum = TileRow::zero();
  for (Index i = 0; i < count; ++i) {
    sum.add_product(weights[i], TileRow::load(rows + i * tile_columns));
  }
  return sum;
}

/// Replaces y by r in one run. With one group, it also adds (y + r)' S Q Q' y to `removed`.
void project_run(const RowRun& run, const AutocorrelationDesign& design, const float* coefficients,
                 float* tile, double* removed) {
  const Index rank = design.basis.cols();
  const bool one_group = design.groups() == 1;
  TileRow removed_here = TileRow::zero();
  for (Index row = run.first; row < run.end; ++row) {
    const TileRow y = TileRow::load(tile + row * tile_columns);
    const TileRow r = y - combine(design.basis.row(row), coefficients, rank);
    r.store(tile + row * tile_columns);
    if (one_group) {
      removed_here.add_product(y + r, combine(design.smoothed_basis.row(row), coefficients, rank));
    }
  }
  removed_here.add_to(removed);
}

void sum_powers(const RowRun& run, const float* tile, double* sums) {
  TileRow squares = TileRow::zero();
  TileRow cubes = TileRow::zero();
  TileRow fourths = TileRow::zero();
  for (Index row = run.first; row < run.end; ++row) {
    const TileRow r = TileRow::load(tile + row * tile_columns);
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

void standardize_rows(const TileFits& fits, const ResidualRows& rows, Index begin, Index end,
                      float* tile) {
  with_residual_formula(rows.model, [&](auto model) {
    standardize_range<model>(fits, rows.predictors.data(), begin, end, tile);
  });
}

void sum_tile(const TileFits& fits, const ResidualRows& rows, const AutocorrelationDesign& design,
              float* tile, double* sums) {
  std::fill_n(sums, SumRows::count(design.strata()) * tile_columns, 0.0);
  double* edges = sums + SumRows::edges * tile_columns;
  double* projected_edges = sums + SumRows::projected_edges * tile_columns;
  const Index rank = design.basis.cols();

  Matrix<double> exact_coefficients(design.groups() * rank, tile_columns, 0);
  with_residual_formula(rows.model, [&](auto model) {
    standardize_and_regress<model>(fits, rows.predictors.data(), design, tile,
                                   sums + SumRows::degree_squares * tile_columns,
                                   exact_coefficients);
  });
  sum_edges(design, tile, edges);

  Matrix<float> coefficients(exact_coefficients.rows(), tile_columns);
  std::ranges::copy(exact_coefficients.values(), coefficients.data());
  double removed[tile_columns] = {};
  for (Index index = 0; index < design.runs.size(); ++index) {
    const RowRun run = design.runs[index];
    project_run(run, design, &coefficients(run.group * rank, 0), tile, removed);
    sum_powers(run, tile, sums);
  }

  if (design.groups() > 1) {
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
HWY_EXPORT(standardize_rows);
HWY_EXPORT(sum_tile);

GeneFit fit_one_gene(const DeviceSparse& genes, Index gene, const FitDesign& design) {
  return HWY_DYNAMIC_DISPATCH(fit_one_gene)(genes, gene, design);
}

void standardize_rows(const TileFits& fits, const ResidualRows& rows, Index begin, Index end,
                      float* tile) {
  HWY_DYNAMIC_DISPATCH(standardize_rows)(fits, rows, begin, end, tile);
}

void sum_tile(const TileFits& fits, const ResidualRows& rows, const AutocorrelationDesign& design,
              float* tile, double* sums) {
  HWY_DYNAMIC_DISPATCH(sum_tile)(fits, rows, design, tile, sums);
}

}  // namespace cellwarp::cpu
#endif
