#include "backend/residuals.hpp"

#include <algorithm>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/residual_kernels.hpp"

namespace cellwarp::cpu {
namespace {

constexpr Index genes_per_fit_task = 16;
constexpr Index cells_per_task = 4096;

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
    const Index parts = ceil_div(genes.cols, cells_per_task);
    parallel_for(workers_, residuals.count() * parts, [&](Index task, int) {
      const Index tile = task / parts;
      const Index first = tile * tile_columns;
      const Index begin = task % parts * cells_per_task;
      expand_cells({genes, first, fits.subspan(first, residuals.cols_in(tile))}, rows, begin,
                   std::min(begin + cells_per_task, genes.cols), residuals.tile(tile).data());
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
      expand_cells({genes, begin, fits.subspan(begin, end - begin)}, rows, 0, genes.cols,
                   tile.data());
      Matrix<double> tile_sums(sums.rows(), tile_columns);
      sum_tile(design, tile.data(), tile_sums.data());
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
