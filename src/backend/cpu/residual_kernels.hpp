#pragma once

// One thread's share of the residual primitives, on the best instruction set of this CPU.

#include "backend/residuals.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp::cpu {

/// Two cache lines a row. On Zen 3 a pass over the edges of 20,000 cells takes 1.5 times as long
/// with 16 columns, and 1.8 times with 64.
constexpr Index tile_columns = 32;

/// The fits of a tile's genes, as arrays for vector loads. The padding has a scale of 0.
struct alignas(64) TileFits {
  float intercept[tile_columns] = {};
  float slope[tile_columns] = {};
  float dispersion[tile_columns] = {};
  float scale[tile_columns] = {};

  explicit TileFits(DeviceSpan<const GeneFit> fits) {
    for (Index gene = 0; gene < fits.size(); ++gene) {
      intercept[gene] = fits[gene].intercept;
      slope[gene] = fits[gene].slope;
      dispersion[gene] = fits[gene].dispersion;
      scale[gene] = fits[gene].scale;
    }
  }
};

GeneFit fit_one_gene(const DeviceSparse& genes, Index gene, const FitDesign& design);

/// Turns rows `begin` to `end` of a tile of values into residuals.
void standardize_rows(const TileFits& fits, const ResidualRows& rows, Index begin, Index end,
                      float* tile);

/// From a tile of values, which it overwrites, to `SumRows` x `tile_columns` sums.
void sum_tile(const TileFits& fits, const ResidualRows& rows, const AutocorrelationDesign& design,
              float* tile, double* sums);

}  // namespace cellwarp::cpu
