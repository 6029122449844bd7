#include "hotspot/gene_batches.hpp"

#include <algorithm>

#include "backend/row_range.hpp"
#include "cellwarp/hotspot.hpp"
#include "core/append_rows.hpp"
#include "core/entry_store.hpp"
#include "core/hold_counts.hpp"
#include "core/sparse_rows.hpp"
#include "core/stage.hpp"
#include "hotspot/resident_genes.hpp"

namespace cellwarp {
namespace hotspot {
namespace {

/// In the scratch folder unless they are few, since dense tiles need the memory more.
std::unique_ptr<CountSource> copy_genes(const Context& context, const CountSource& genes) {
  auto store = std::make_unique<EntryStore>(context, Axis::features, genes.shape().cells,
                                            EntryStore::Order::canonical, /*memory_share=*/0.125);
  genes.scan(context, default_block_entries(context), [&](const CountBlock& block) {
    const SparseView rows = block.matrix;
    store->add(make_run(block.first, block.first + rows.rows, [&](auto emit) {
      for (Index row = 0; row < rows.rows; ++row) {
        for (Index entry = rows.offsets[row]; entry < rows.offsets[row + 1]; ++entry) {
          emit(block.first + row, rows.indices[entry], rows.values[entry]);
        }
      }
    }));
  });
  store->extend_to(genes.shape().features);
  return store;
}

}  // namespace

void scan_batches(const Context& context, const CountSource& genes, Index first,
                  const BatchSizes& sizes, const std::function<void(const CountBlock&)>& visit) {
  const CountShape shape = genes.shape();
  SparseMatrix copied{.cols = shape.cells};
  // Reserved pages cost nothing until they are touched, and growing would hold two copies.
  const Index room = std::min({shape.entries, sizes.genes * shape.cells, sizes.max_copied_entries});
  copied.indices.reserve(room);
  copied.values.reserve(room);

  Index next = first;
  const auto visit_copied = [&] {
    if (copied.rows() > 0) {
      visit({next - copied.rows(), copied});
      copied.offsets.resize(1);
    }
  };

  genes.scan(context, sizes.block_entries, [&](const CountBlock& block) {
    const Index end = block.first + block.matrix.rows;
    while (next < end) {
      const SparseView rest = block.matrix.row_range(next - block.first, end - next);
      const Index whole = end == shape.features ? rest.rows : rest.rows / sizes.genes * sizes.genes;
      if (copied.rows() == 0 && whole > 0) {
        visit({next, rest.row_range(0, whole)});
        next += whole;
        continue;
      }
      const SparseView piece = rest.row_range(0, std::min(rest.rows, sizes.genes - copied.rows()));
      if (piece.entries() > sizes.max_copied_entries - copied.entries()) {
        visit_copied();
      }
      append_rows(context, copied, piece);
      next += piece.rows;
      if (copied.rows() == sizes.genes) {
        visit_copied();
      }
    }
  });
  visit_copied();
}

void scan_on_device(const Context& context, const CountSource& genes, Index first, Index end,
                    const BatchSizes& sizes,
                    const std::function<void(Index first, const DeviceSparse&)>& visit) {
  if (const auto* resident = dynamic_cast<const ResidentGenes*>(&genes)) {
    visit(first, row_range(resident->view(), first, end - first));
    return;
  }
  scan_batches(context, genes, first, sizes, [&](const CountBlock& batch) {
    if (batch.first < end) {
      const Index count = std::min(batch.matrix.rows, end - batch.first);
      const DeviceSparseInput input(context.backend(), batch.matrix.row_range(0, count));
      visit(batch.first, input.view());
    }
  });
}

GeneSubset::GeneSubset(const Context& context, const CountSource& counts,
                       std::span<const Index> genes)
    : genes_(genes.begin(), genes.end()) {
  std::ranges::sort(genes_);
  genes_.erase(std::unique(genes_.begin(), genes_.end()), genes_.end());
  rows_ = keep_features(counts, genes_);
  if (const auto* resident = dynamic_cast<const ResidentGenes*>(&counts)) {
    rows_ = std::make_unique<ResidentGenes>(context, *resident, genes_);
    return;
  }
  const bool by_gene = counts.shape().axis == Axis::features;
  if (by_gene && dynamic_cast<const MemoryCounts*>(&counts) != nullptr) {
    return;
  }
  rows_ = by_gene ? copy_genes(context, *rows_) : orient(context, *rows_, Axis::features);
  if (has_room_for(context, rows_->shape())) {
    rows_ = hold_counts(context, *rows_, Axis::features);
  }
}

std::vector<Index> GeneSubset::rows_of(std::span<const Index> genes) const {
  std::vector<Index> rows;
  for (const Index gene : genes) {
    rows.push_back(std::ranges::lower_bound(genes_, gene) - genes_.begin());
  }
  return rows;
}

}  // namespace hotspot

std::unique_ptr<CountSource> hold_genes(const Context& context,
                                        std::unique_ptr<CountSource> counts) {
  const Stage stage(context, "autocorrelation");
  if (hotspot::ResidentGenes::fit(context, counts->shape())) {
    return std::make_unique<hotspot::ResidentGenes>(context, *counts);
  }
  if (counts->shape().axis == Axis::features) {
    return counts;
  }
  return hold_counts(context, *counts, Axis::features);
}

}  // namespace cellwarp
