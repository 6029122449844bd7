#pragma once

#include <functional>
#include <vector>

#include "backend/buffer.hpp"
#include "backend/sparse.hpp"
#include "backend/tiles.hpp"
#include "cellwarp/cell_graph.hpp"
#include "cellwarp/counts.hpp"
#include "hotspot/residualizer.hpp"

namespace cellwarp::hotspot {

/// Room on the device for the dense columns of some genes, with a row for each node of the graph.
class TileBuffer {
 public:
  TileBuffer(Backend& backend, Index cells, Index genes)
      : cells_(cells),
        width_(backend.primitives<TilePrimitives>().tile_width()),
        values_(backend, cells * round_up(genes, width_)) {}

  /// `first` is a multiple of the tile width.
  DeviceTiles<float> genes(Index first, Index count) const {
    return DeviceTiles<float>(values_.data() + first * cells_, cells_, count, width_);
  }

 private:
  Index cells_;
  Index width_;
  DeviceBuffer<float> values_;
};

/// How many genes are dense at a time. Products keep a block of genes and pass chunks of the others
/// by it, so the cells x genes matrix never has to fit.
struct TilePlan {
  Index chunk_genes = 0;
  /// A multiple of `chunk_genes`.
  Index held_genes = 0;
};

/// Fits, with what a stage sums for each gene. They stay on the device until `fetch`.
class GeneTotals {
 public:
  GeneTotals(Backend& backend, Index genes);

  DeviceSpan<GeneFit> device_fits() const { return fits_.span(); }
  /// Targets for `TilePrimitives::column_sums`.
  DeviceMatrix<double> residual_sums(Index first, Index count) const;
  DeviceMatrix<double> smoothed_sums(Index first, Index count) const;

  /// Throws InputError if a gene does not suit the model.
  void fetch() const;

  bool is_fitted(Index gene) const { return host_fits_[gene].outcome == FitOutcome::fitted; }
  double residual_squares(Index gene) const { return host_sums_(1, gene); }
  double smoothed_sum(Index gene) const { return host_sums_(2, gene); }
  double smoothed_squares(Index gene) const { return host_sums_(3, gene); }

 private:
  std::vector<GeneFit> host_fits_;
  Matrix<double> host_sums_;
  DeviceOutput<GeneFit> fits_;
  DeviceOutput<double> sums_;
};

/// Dense residuals of genes, a chunk at a time, and their products with the graph.
class GeneTiles {
 public:
  using Visitor = std::function<void(Index first, DeviceTiles<const float> residuals)>;

  GeneTiles(const Context& context, const CellGraph& graph, const CellModel& model);

  /// Divides the memory that is free now. Throws InputError if even the least does not fit.
  TilePlan plan(Index genes) const;
  TileBuffer allocate(Index genes) const { return {context_.backend(), cells_, genes}; }

  /// Fits and expands the rows of `genes` from `first` to `end`.
  void for_each_chunk(const CountSource& genes, Index first, Index end, const TilePlan& plan,
                      DeviceSpan<GeneFit> fits, const Visitor& visit) const;

  /// smoothed = update(S * values).
  void smooth(DeviceTiles<const float> values, DeviceTiles<float> smoothed,
              const PanelUpdate& update) const;

  /// Fills the rows from `first` of the lower triangle of left' * held, where `held` has the genes
  /// from `first_held`, and those before the end of `left` are ready.
  void multiply_lower(DeviceTiles<const float> left, Index first, DeviceTiles<const float> held,
                      Index first_held, DeviceMatrix<double> products) const;

  TilePrimitives& primitives() const { return context_.backend().primitives<TilePrimitives>(); }

 private:
  const Context& context_;
  Index cells_;
  Residualizer residualizer_;
  DeviceSparseInput graph_;
};

/// Throws InputError unless `bytes` for the results called `what` fit the budget.
void require_memory(const Context& context, Index bytes, std::string_view what);

}  // namespace cellwarp::hotspot
