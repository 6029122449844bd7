#include <algorithm>

#include "backend/cuda/column_parts.cuh"
#include "backend/residuals.hpp"
#include "backend/row_range.hpp"
#include "kernels/autocorrelation.cuh"
#include "kernels/residuals.cuh"

namespace cellwarp::gpu {
namespace {

/// Dense values that are worked on at once: enough to fill any GPU.
constexpr Index max_panel_values = Index{1} << 28;
constexpr Index max_panel_columns = 4096;

class CudaResiduals final : public ResidualPrimitives {
 public:
  explicit CudaResiduals(CudaBackend& backend) : backend_(backend) {}

  void fit(const DeviceSparse& genes, const FitDesign& design, DeviceSpan<GeneFit> fits) override {
    launch(backend_, "fit_genes", fit_genes, {.blocks = genes.rows, .threads = fit_threads}, genes,
           design, fits);
  }

  void expand(const DeviceSparse& genes, DeviceSpan<const GeneFit> fits, const ResidualRows& rows,
              DeviceTiles<float> residuals) override {
    for (Index tile = 0; tile < residuals.count(); ++tile) {
      expand_panel(genes, fits, tile * residuals.width(), residuals.cols_in(tile), rows,
                   residuals.tile(tile));
    }
  }

  void autocorrelation_sums(const DeviceSparse& genes, DeviceSpan<const GeneFit> fits,
                            const ResidualRows& rows, const AutocorrelationDesign& design,
                            Index workspace_bytes, DeviceMatrix<double> sums) override {
    // A fifth of the workspace is left for the parts of sums.
    const Index values = std::min(max_panel_values, workspace_bytes / 5);
    const Index affordable = values / genes.cols / warp_size * warp_size;
    const Index width = std::min(std::clamp<Index>(affordable, warp_size, max_panel_columns),
                                 round_up(genes.rows, warp_size));
    const DeviceBuffer<float> panel(backend_, genes.cols, width);
    for (Index first = 0; first < genes.rows; first += width) {
      const Index count = std::min(width, genes.rows - first);
      const DeviceMatrix<float> residuals = panel.matrix(genes.cols, round_up(count, warp_size));
      expand_panel(genes, fits, first, count, rows, residuals);
      sum_panel(residuals, design, sums.col_range(first, count));
    }
  }

 private:
  void expand_panel(const DeviceSparse& genes, DeviceSpan<const GeneFit> fits, Index first,
                    Index count, const ResidualRows& rows, DeviceMatrix<float> panel) const {
    with_residual_formula(rows.model, [&](auto model) {
      launch(backend_, "expand_genes", expand_genes<decltype(model)::value>,
             columns_in_runs(ceil_div(panel.rows(), expanded_cells), panel.cols()),
             row_range(genes, first, count), fits.subspan(first, count), rows, panel);
    });
  }

  void add_edges(DeviceMatrix<const float> residuals, const AutocorrelationDesign& design,
                 DeviceMatrix<double> sums) const {
    const Index warps = ceil_div(design.edges.rows, warp_nodes);
    const PartSums parts(backend_, warps, 1, residuals.cols());
    const LaunchShape shape{.blocks = ceil_div(warps * warp_size, column_threads),
                            .threads = column_threads,
                            .block_rows = residuals.cols() / (strip_lanes * thread_genes)};
    launch(backend_, "sum_edges", sum_edges, shape, residuals, design.edges, design.edge_owners,
           parts.parts());
    parts.add_into(sums);
  }

  /// Returns Q'y, with the groups one below the other.
  DeviceBuffer<float> regress(DeviceMatrix<const float> residuals,
                              const AutocorrelationDesign& design,
                              DeviceMatrix<double> degree_squares) const {
    const Index runs = design.runs.size();
    const Index genes = residuals.cols();
    const PartSums terms(backend_, runs, design.basis.cols(), genes);
    const PartSums squares(backend_, runs, 1, genes);
    launch(backend_, "regress_runs", regress_runs, columns_in_runs(runs, genes / thread_genes),
           residuals, design, terms.parts(), squares.parts());
    DeviceBuffer<float> coefficients(backend_, design.groups() * design.basis.cols(), genes);
    terms.add_into(coefficients.matrix(), design.group_runs);
    squares.add_into(degree_squares);
    return coefficients;
  }

  void sum_panel(DeviceMatrix<float> residuals, const AutocorrelationDesign& design,
                 DeviceMatrix<double> sums) const {
    add_edges(residuals, design, sums.row_range(SumRows::edges, 1));
    const DeviceBuffer<float> coefficients =
        regress(residuals, design, sums.row_range(SumRows::degree_squares, 1));

    const Index runs = design.runs.size();
    const PartSums powers(backend_, runs, SumRows::powers, residuals.cols());
    const PartSums removed(backend_, runs, 1, residuals.cols());
    launch(backend_, "project_runs",
           design.groups() == 1 ? project_runs<true> : project_runs<false>,
           columns_in_runs(runs, residuals.cols() / thread_genes), residuals, design,
           coefficients.matrix(), powers.parts(), removed.parts());
    powers.add_into(sums.row_range(SumRows::moment(0, 2), design.strata() * SumRows::powers),
                    design.stratum_runs);

    const DeviceMatrix<double> projected = sums.row_range(SumRows::projected_edges, 1);
    if (design.groups() > 1) {
      add_edges(residuals, design, projected);
      return;
    }
    removed.add_into(projected);
    launch(backend_, "subtract_removed", subtract_removed, threads_for(sums.cols()), sums);
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_residuals(CudaBackend& backend) {
  backend.provide<ResidualPrimitives>(std::make_unique<CudaResiduals>(backend));
}

}  // namespace cellwarp::gpu
