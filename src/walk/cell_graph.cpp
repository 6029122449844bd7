#include "walk/cell_graph.hpp"

#include <numeric>

#include "graph/locality_order.hpp"
#include "walk/limits.hpp"

namespace cellwarp::walking {
namespace {

class JaccardGraph final : public CellGraph {
 public:
  // Jaccard similarity is a positive semidefinite kernel.
  JaccardGraph(const Context& context, const OpenPeaks& open_peaks, float diagonal)
      : CellGraph(open_peaks.cells(), {.diagonal = diagonal, .is_semidefinite = diagonal >= 1}),
        jaccard_(context.backend().primitives<JaccardPrimitives>()) {
    Backend& backend = context.backend();
    graph::DeviceSetsInput sets = open_peaks.to_device();
    const Index size = SymmetricTiles::size(cells());
    require_memory(size * sizeof(float), backend.available_bytes(context.memory_available()),
                   fmt::format("the similarities of all pairs of {} cells", cells()),
                   "raise --memory, or use --graph factored");
    tiles_ = DeviceBuffer<float>(backend, size);
    jaccard_.all_pairs(sets.view(), diagonal, tiles_.span());
    find_degrees_by_product(backend);
  }

  void multiply(DeviceMatrix<const float> x, DeviceMatrix<float> out,
                const PanelUpdate& update) const override {
    jaccard_.multiply(tiles_.span(), x, out, update);
  }

 private:
  JaccardPrimitives& jaccard_;
  DeviceBuffer<float> tiles_;
};

class SparseGraph final : public CellGraph {
 public:
  SparseGraph(const Context& context, SparseMatrix weights, float diagonal)
      : CellGraph(weights.rows(), {.diagonal = diagonal}),
        sparse_(context.backend().primitives<SparsePrimitives>()),
        weights_(std::move(weights)) {
    constexpr Index cells_per_task = 4096;
    parallel_ranges(context, cells(), cells_per_task, [&](Index begin, Index end, int) {
      for (Index cell = begin; cell < end; ++cell) {
        const auto values = weights_.view().row_values(cell);
        degrees_[cell] = std::reduce(values.begin(), values.end(), 0.0);
      }
    });
    // The order changes no sum, so it can be left out where a second copy would not fit.
    constexpr Index cached_cells = 2048;
    const Index bytes = weights_.entries() * (sizeof(float) + sizeof(std::int32_t));
    if (sparse_.gains_from_locality() && cells() > cached_cells &&
        bytes < context.memory_available()) {
      order_ = graph::locality_order(weights_);
      weights_ = graph::reorder(context, weights_, order_);
    }
    device_weights_ = DeviceSparseInput(context.backend(), weights_);
  }

  void multiply(DeviceMatrix<const float> x, DeviceMatrix<float> out,
                const PanelUpdate& update) const override {
    sparse_.multiply(device_weights_.view(), x, out, update);
  }

  std::optional<DeviceSparse> sparse_weights() const override { return device_weights_.view(); }

 private:
  SparsePrimitives& sparse_;
  SparseMatrix weights_;
  DeviceSparseInput device_weights_;
};

}  // namespace

CellGraph::CellGraph(Index cells, const Traits& traits)
    : traits_(traits), degrees_(cells), order_(cells) {
  std::iota(order_.begin(), order_.end(), 0);
}

void CellGraph::find_degrees_by_product(Backend& backend) {
  const Matrix<float> ones(cells(), panel_granule, 1);
  Matrix<float> sums(cells(), panel_granule);
  const DeviceOutput<float> output(backend, sums.view());
  multiply(DeviceInput<float>(backend, ones.view()).matrix(), output.matrix(), {});
  output.fetch();
  for (Index cell = 0; cell < cells(); ++cell) {
    degrees_[cell] = std::max(sums(cell, 0), traits_.diagonal);
  }
}

std::unique_ptr<CellGraph> make_jaccard_graph(const Context& context, const OpenPeaks& open_peaks,
                                              float diagonal) {
  return std::make_unique<JaccardGraph>(context, open_peaks, diagonal);
}

std::unique_ptr<CellGraph> make_sparse_graph(const Context& context, SparseMatrix weights,
                                             float diagonal) {
  return std::make_unique<SparseGraph>(context, std::move(weights), diagonal);
}

}  // namespace cellwarp::walking
