#include <algorithm>

#include "backend/cuda/column_parts.cuh"
#include "backend/residuals.hpp"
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
      expand_panel(genes, fits, first, count, rows, panel.matrix());
      sum_panel(panel.matrix().col_range(0, count), design, sums.col_range(first, count));
    }
  }

 private:
  /// `panel` starts at the start of a row of its memory, all of which is overwritten.
  void expand_panel(const DeviceSparse& genes, DeviceSpan<const GeneFit> fits, Index first,
                    Index count, const ResidualRows& rows, DeviceMatrix<float> panel) const {
    constexpr Index blocks_per_multiprocessor = 8;
    LaunchShape scatter_shape = threads_for(genes.values.size());
    scatter_shape.blocks =
        std::min(scatter_shape.blocks,
                 blocks_per_multiprocessor * backend_.properties().multiProcessorCount);
    backend_.zero(panel.data(), panel.rows() * panel.stride() * sizeof(float));
    launch(backend_, "scatter_genes", scatter_genes, scatter_shape, genes, first, count,
           rows.row_of_cell, panel);

    with_residual_formula(rows.model, [&](auto model) {
      launch(backend_, "standardize", standardize<decltype(model)::value>,
             columns_in_runs(ceil_div(panel.rows(), standardized_cells), count),
             fits.subspan(first, count), rows, panel);
    });
  }

  void add_edges(DeviceMatrix<const float> residuals, const AutocorrelationDesign& design,
                 DeviceMatrix<double> sums) const {
    const Index runs = ceil_div(design.edges.rows, edge_run_nodes);
    const PartSums parts(backend_, runs, 1, residuals.cols());
    launch(backend_, "sum_edges", sum_edges, columns_in_runs(runs, residuals.cols()), residuals,
           design.edges, design.edge_owners, parts.parts());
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
    launch(backend_, "regress_runs", regress_runs, columns_in_runs(runs, genes), residuals, design,
           terms.parts(), squares.parts());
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
    launch(backend_, "project_runs", project_runs, columns_in_runs(runs, residuals.cols()),
           residuals, design, coefficients.matrix(), powers.parts(), removed.parts());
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
