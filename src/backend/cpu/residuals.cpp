#include "backend/residuals.hpp"

#include <algorithm>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/residual_kernels.hpp"

namespace cellwarp::cpu {
namespace {

constexpr Index genes_per_fit_task = 16;
constexpr Index rows_per_task = 4096;

/// Fills a tile with the values of `count` genes from `first`, and zeros elsewhere.
void scatter(const DeviceSparse& genes, Index first, Index count, const ResidualRows& rows,
             float* tile) {
  std::fill_n(tile, genes.cols * tile_columns, 0.0F);
  const std::int32_t* row_of_cell = rows.row_of_cell.data();
  const std::int32_t* cells = genes.indices.data();
  const float* values = genes.values.data();
  for (Index column = 0; column < count; ++column) {
    const Index end = genes.offsets[first + column + 1];
    for (Index entry = genes.offsets[first + column]; entry < end; ++entry) {
      tile[row_of_cell[cells[entry]] * tile_columns + column] = values[entry];
    }
  }
}

class CpuResiduals final : public ResidualPrimitives {
 public:
  explicit CpuResiduals(Workers workers) : workers_(workers) {}

  void fit(const DeviceSparse& genes, const FitDesign& design, DeviceSpan<GeneFit> fits) override {
    parallel_ranges(workers_, genes.rows, genes_per_fit_task, [&](Index begin, Index end, int) {
      for (Index gene = begin; gene < end; ++gene) {
        fits[gene] = fit_one_gene(genes, gene, design);
      }
    });
  }

  void expand(const DeviceSparse& genes, DeviceSpan<const GeneFit> fits, const ResidualRows& rows,
              DeviceTiles<float> residuals) override {
    parallel_for(workers_, residuals.count(), [&](Index tile, int) {
      scatter(genes, tile * tile_columns, residuals.cols_in(tile), rows,
              residuals.tile(tile).data());
    });
    parallel_ranges(workers_, residuals.rows(), rows_per_task, [&](Index begin, Index end, int) {
      for (Index tile = 0; tile < residuals.count(); ++tile) {
        const TileFits tile_fits(fits.subspan(tile * tile_columns, residuals.cols_in(tile)));
        standardize_rows(tile_fits, rows, begin, end, residuals.tile(tile).data());
      }
    });
  }

  /// Each thread takes a tile of genes through every pass, so the tile stays in its cache.
  void autocorrelation_sums(const DeviceSparse& genes, DeviceSpan<const GeneFit> fits,
                            const ResidualRows& rows, const AutocorrelationDesign& design,
                            Index workspace_bytes, DeviceMatrix<double> sums) override {
    const Index tile_values = genes.cols * tile_columns;
    const Index affordable = workspace_bytes / (tile_values * Index{sizeof(float)});
    const Workers workers(static_cast<int>(std::clamp<Index>(affordable, 1, workers_.count)),
                          workers_.cancel);
    std::vector<Array<float>> tiles(workers.count);

    parallel_ranges(workers, genes.rows, tile_columns, [&](Index begin, Index end, int worker) {
      Array<float>& tile = tiles[worker];
      tile.resize(tile_values);
      scatter(genes, begin, end - begin, rows, tile.data());
      Matrix<double> tile_sums(sums.rows(), tile_columns);
      sum_tile(TileFits(fits.subspan(begin, end - begin)), rows, design, tile.data(),
               tile_sums.data());
      for (Index row = 0; row < sums.rows(); ++row) {
        std::copy_n(&tile_sums(row, 0), end - begin, &sums(row, begin));
      }
    });
  }

 private:
  Workers workers_;
};

}  // namespace

void provide_residuals(CpuBackend& backend) {
  backend.provide<ResidualPrimitives>(std::make_unique<CpuResiduals>(backend.workers()));
}

}  // namespace cellwarp::cpu
