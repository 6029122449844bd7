#include "hotspot/gene_tiles.hpp"

#include <algorithm>

#include "backend/row_range.hpp"
#include "core/fail.hpp"
#include "core/machine.hpp"
#include "core/sparse_rows.hpp"
#include "hotspot/gene_batches.hpp"

namespace cellwarp::hotspot {
namespace {

/// Each held tile is then read from memory once for four products.
constexpr Index max_chunk_tiles = 4;
/// A chunk's residuals, their product with the graph, and its sparse counts if none is zero.
constexpr Index copies_of_chunk = 4;

}  // namespace

GeneTotals::GeneTotals(Backend& backend, Index genes)
    : host_fits_(genes),
      host_sums_(4, genes),
      fits_(backend, host_fits_),
      sums_(backend, host_sums_.view()) {}

DeviceMatrix<double> GeneTotals::residual_sums(Index first, Index count) const {
  return sums_.matrix().row_range(0, 2).col_range(first, count);
}

DeviceMatrix<double> GeneTotals::smoothed_sums(Index first, Index count) const {
  return sums_.matrix().row_range(2, 2).col_range(first, count);
}

void GeneTotals::fetch() const {
  fits_.fetch();
  sums_.fetch();
  std::ranges::for_each(host_fits_, check_fit);
}

GeneTiles::GeneTiles(const Context& context, const CellGraph& graph, const CellModel& model)
    : context_(context),
      cells_(graph.cells()),
      residualizer_(context.backend(), model, graph.node_of_cell()),
      graph_(context.backend(), graph.weights()) {}

TilePlan GeneTiles::plan(Index genes) const {
  const Index width = primitives().tile_width();
  const Index tile_bytes = cells_ * width * Index{sizeof(float)};
  const auto affordable_tiles = [&] {
    // The last quarter is for blocks of counts and for partial sums.
    return context_.backend().available_bytes(context_.memory_available()) / 4 * 3 / tile_bytes;
  };
  Index tiles = affordable_tiles();
  if (tiles < ceil_div(genes, width) + copies_of_chunk * max_chunk_tiles) {
    return_freed_memory();
    tiles = affordable_tiles();
  }
  if (tiles < copies_of_chunk + 1) {
    fail_input("comparing genes over {} cells needs {} of free memory on {}; raise --memory",
               cells_, format_bytes((copies_of_chunk + 1) * tile_bytes / 3 * 4), context_.device());
  }
  // A chunk's counts pass through the host's memory, whatever the device.
  const Index host_tiles = context_.memory_available() / tile_bytes;
  const Index chunk =
      std::clamp<Index>(std::min(tiles / 4, host_tiles) / copies_of_chunk, 1, max_chunk_tiles);
  const Index held = (tiles - copies_of_chunk * chunk) / chunk * chunk;
  return {chunk * width,
          std::min(held * width, round_up(std::max<Index>(genes, 1), chunk * width))};
}

void GeneTiles::for_each_chunk(const CountSource& genes, Index first, Index end,
                               const TilePlan& plan, DeviceSpan<GeneFit> fits,
                               const Visitor& visit) const {
  auto& primitives = context_.backend().primitives<ResidualPrimitives>();
  const TileBuffer buffer = allocate(std::min(plan.chunk_genes, end - first));
  // One dense chunk's entries, of which a source may hold two copies, fit in what `plan` leaves.
  const Index block_entries =
      std::min(default_block_entries(context_), plan.chunk_genes * cells_ / 4);

  const auto expand_batch = [&](Index batch_first, const DeviceSparse& batch) {
    for (Index row = 0; row < batch.rows; row += plan.chunk_genes) {
      const Index gene = batch_first + row;
      const Index count = std::min(plan.chunk_genes, batch.rows - row);
      const DeviceSparse chunk = row_range(batch, row, count);
      const DeviceTiles<float> residuals = buffer.genes(0, count);
      primitives.fit(chunk, residualizer_.fit_design(), fits.subspan(gene, count));
      primitives.expand(chunk, fits.subspan(gene, count), residualizer_.rows(), residuals);
      visit(gene, residuals);
    }
  };
  scan_on_device(context_, genes, first, end, {plan.chunk_genes, block_entries}, expand_batch);
}

void GeneTiles::smooth(DeviceTiles<const float> values, DeviceTiles<float> smoothed,
                       const PanelUpdate& update) const {
  auto& sparse = context_.backend().primitives<SparsePrimitives>();
  for (Index tile = 0; tile < values.count(); ++tile) {
    // A narrow strip of columns keeps more of the neighbours' rows in cache.
    for (Index col = 0; col < values.cols_in(tile); col += tile_alignment) {
      sparse.multiply(graph_.view(), values.tile(tile).col_range(col, tile_alignment),
                      smoothed.tile(tile).col_range(col, tile_alignment), update);
    }
  }
}

void GeneTiles::multiply_lower(DeviceTiles<const float> left, Index first,
                               DeviceTiles<const float> held, Index first_held,
                               DeviceMatrix<double> products) const {
  const DeviceMatrix<double> rows = products.row_range(first, left.cols());
  const Index before = std::min(first - first_held, held.cols());
  primitives().column_products(left, held.col_range(0, before), ProductPart::whole,
                               rows.col_range(first_held, before));
  if (before < held.cols()) {
    primitives().column_products(left, held.col_range(before, left.cols()),
                                 ProductPart::lower_tiles, rows.col_range(first, left.cols()));
  }
}

void require_memory(const Context& context, Index bytes, std::string_view what) {
  if (bytes > context.memory_available()) {
    fail_input("{} need {}, more than is left of the budget; ask for fewer or raise --memory", what,
               format_bytes(bytes));
  }
}

}  // namespace cellwarp::hotspot
