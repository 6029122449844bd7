#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backend/buffer.hpp"
#include "backend/likelihood.hpp"
#include "de/laplace_fit.hpp"

namespace cellwarp::de {

/// The cells of one model on the device, and where each cell of the matrix is among them.
class DeviceCells {
 public:
  /// `cells` holds the matrix's cell for each row of the design. `offsets` and `scales` go by row,
  /// and may be empty; see LikelihoodPrimitives.
  DeviceCells(Backend& backend, const CellLayout& layout, std::span<const Index> cells,
              Index matrix_cells, std::span<const double> offsets, std::span<const double> scales);

  struct Place {
    /// Negative for a cell that the model leaves out.
    std::int32_t unit = -1;
    std::int32_t position = 0;
  };
  const std::vector<Place>& places() const { return places_; }
  const UnitTable& table() const { return table_; }
  DeviceSpan<const double> scales() const { return scales_.span(); }

 private:
  std::vector<Place> places_;
  DeviceBuffer<Index> unit_starts_;
  DeviceInput<float> products_;
  DeviceBuffer<float> offsets_;
  DeviceBuffer<double> scales_;
  UnitTable table_;
};

/// Some genes' counts on the device, and the passes over them. Its buffers serve batch after batch.
class GeneBatch {
 public:
  explicit GeneBatch(const Context& context);

  /// The host memory that one gene of a batch takes, beside its counts.
  static Index bytes_per_gene(const CellLayout& layout);

  /// Takes genes x cells of the matrix, and sorts each gene's entries into the units of `cells`.
  void load(const SparseView& genes, const DeviceCells& cells);
  Index genes() const { return genes_; }
  /// A row for each unit, on the host.
  SparseView counts(Index gene) const { return counts_.view().row_range(gene * units_, units_); }

  /// A row for each gene and unit. Valid until the next pass.
  MatrixView<const double> detected_sums();
  /// Makes passes until every fit is done. There is a place for each gene.
  void converge(std::span<std::optional<LaplaceFit>> fits, int channels);

  /// Calls `body(gene, workspace)` for each gene, on all threads.
  void for_each_gene(const std::function<void(Index, WorkingModel&)>& body);

 private:
  MatrixView<double> sums(Index rows, Index cols);
  void pass(std::span<const std::int32_t> genes, std::span<const float> sizes,
            MatrixView<const float> coefficients, MatrixView<double> sums, int channels);

  const Context& context_;
  LikelihoodPrimitives& primitives_;
  const DeviceCells* cells_ = nullptr;
  Index genes_ = 0;
  Index units_ = 0;
  SparseMatrix counts_;
  DeviceSparseInput device_counts_;
  Array<double> sums_;
  struct alignas(64) Workspace {
    WorkingModel working;
  };
  std::vector<Workspace> workspaces_;
};

}  // namespace cellwarp::de
