#include "walk/cell_graph.hpp"

#include <numeric>

#include "graph/locality_order.hpp"
#include "walk/latent_distances.hpp"
#include "walk/limits.hpp"

namespace cellwarp::walking {
namespace {

DeviceBuffer<float> allocate_tiles(const Context& context, Index cells, std::string_view cure) {
  Backend& backend = context.backend();
  const Index size = SymmetricTiles::size(cells);
  require_memory(size * sizeof(float), backend.available_bytes(context.memory_available()),
                 fmt::format("the similarities of all pairs of {} cells", cells), cure);
  return {backend, size};
}

class DenseGraph final : public CellGraph {
 public:
  DenseGraph(Backend& backend, Index cells, DeviceBuffer<float> tiles, const Traits& traits)
      : CellGraph(cells, traits),
        jaccard_(backend.primitives<JaccardPrimitives>()),
        tiles_(std::move(tiles)) {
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

std::unique_ptr<CellGraph> make_overlap_graph(const Context& context, const OpenPeaks& open_peaks,
                                              SetSimilarity kind, float diagonal) {
  Backend& backend = context.backend();
  graph::DeviceSetsInput sets = open_peaks.to_device();
  DeviceBuffer<float> tiles =
      allocate_tiles(context, open_peaks.cells(), "raise --memory, or use --graph factored");
  backend.primitives<JaccardPrimitives>().all_pairs(sets.view(), kind, diagonal, tiles.span());
  // Both similarities are positive semidefinite kernels.
  const CellGraph::Traits traits = {.diagonal = diagonal, .is_semidefinite = diagonal >= 1};
  return std::make_unique<DenseGraph>(backend, open_peaks.cells(), std::move(tiles), traits);
}

std::unique_ptr<CellGraph> make_distance_graph(const Context& context, const Matrix<double>& latent,
                                               const std::vector<bool>& is_placed, float diagonal) {
  constexpr Index side = SymmetricTiles::side;
  const Index cells = latent.rows();
  DeviceBuffer<float> tiles = allocate_tiles(context, cells, "raise --memory, or use --graph snn");
  const LatentDistances distances(context, latent, is_placed);
  Array<float> column;
  for (Index first = 0; first < cells; first += side) {
    const Index end = std::min(first + side, cells);
    const Index start = SymmetricTiles::offset(0, first);
    column.resize(SymmetricTiles::size(end) - start);
    parallel_for(context, end - first, [&](Index task, int) {
      const Index cell = first + task;
      const std::vector<float> from_cell = distances.from(cell, end);
      for (Index other = 0; other < end; ++other) {
        const float weight = is_placed[cell] && is_placed[other] ? 1 - from_cell[other] : 0;
        column[SymmetricTiles::offset(other, cell) - start] = other == cell ? diagonal : weight;
      }
    });
    upload(context.backend(), column, tiles.span().subspan(start, std::ssize(column)));
  }
  return std::make_unique<DenseGraph>(context.backend(), cells, std::move(tiles),
                                      CellGraph::Traits{.diagonal = diagonal});
}

std::unique_ptr<CellGraph> make_sparse_graph(const Context& context, SparseMatrix weights,
                                             float diagonal) {
  return std::make_unique<SparseGraph>(context, std::move(weights), diagonal);
}

}  // namespace cellwarp::walking
