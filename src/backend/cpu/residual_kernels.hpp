#pragma once

// One thread's share of the residual primitives, on the best instruction set of this CPU.

#include "backend/residuals.hpp"
#include "cellwarp/matrix.hpp"

namespace cellwarp::cpu {

/// Two cache lines a row. On Zen 3 a pass over the edges of 20,000 cells takes 1.5 times as long
/// with 16 columns, and 1.8 times with 64.
constexpr Index tile_columns = 32;

/// At most `tile_columns` consecutive genes.
struct TileGenes {
  const DeviceSparse& counts;
  Index first;
  DeviceSpan<const GeneFit> fits;
};

GeneFit fit_one_gene(const DeviceSparse& genes, Index gene, const FitDesign& design);

/// Fills the rows of cells `begin` to `end` in a tile of residuals.
void expand_cells(const TileGenes& genes, const ResidualRows& rows, Index begin, Index end,
                  float* tile);

/// From a tile of residuals, which it may overwrite, to `SumRows` x `tile_columns` sums.
void sum_tile(const AutocorrelationDesign& design, float* tile, double* sums);

}  // namespace cellwarp::cpu
