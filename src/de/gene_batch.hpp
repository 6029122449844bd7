#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "backend/buffer.hpp"
#include "backend/likelihood.hpp"
#include "de/laplace_fit.hpp"

namespace cellwarp::de {

/// The cells of one model on the device.
class DeviceCells {
 public:
  /// `offsets` go by row of the design, and may be empty.
  DeviceCells(Backend& backend, const CellLayout& layout, std::span<const double> offsets);

  const UnitTable& table() const { return table_; }

 private:
  DeviceBuffer<Index> unit_starts_;
  DeviceInput<float> products_;
  DeviceBuffer<float> offsets_;
  UnitTable table_;
};

/// The passes of some genes over the cells of one model. Its buffers serve batch after batch.
class GeneBatch {
 public:
  explicit GeneBatch(const Context& context);

  /// The host memory that one gene of a batch takes, beside its counts.
  static Index bytes_per_gene(const CellLayout& layout);

  const Context& context() const { return context_; }

  /// Starts a batch of logistic fits, whose passes need no counts.
  void start(const DeviceCells& cells, Index genes);
  /// Starts one of count fits. It takes genes x cells of the matrix, and sorts each gene's entries
  /// into the units.
  void start(const DeviceCells& cells, const CellPlaces& places, const SparseView& genes);
  /// A row for each unit, on the host.
  SparseView counts(Index gene) const { return counts_.view().row_range(gene * units_, units_); }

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
