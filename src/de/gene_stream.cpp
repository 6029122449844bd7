#include "de/gene_stream.hpp"

#include <algorithm>
#include <ranges>

#include "core/sparse_rows.hpp"

namespace cellwarp::de {
namespace {

using Models = std::span<GeneFits* const>;

Index affordable_batch(const Context& context, Models models) {
  constexpr Index share_for_fits = 4;
  Index genes = context.backend().primitives<LikelihoodPrimitives>().preferred_batch();
  for (const GeneFits* model : models) {
    const Index bytes = share_for_fits * GeneBatch::bytes_per_gene(model->model().layout);
    genes = std::clamp<Index>(context.memory_available() / bytes, 1, genes);
  }
  return genes;
}

/// Calls `fit(first, count)` on batches of even size, so that none is left with too few genes to
/// share among the threads.
template <class Fit>
void for_each_batch(Index genes, Index batch_genes, const Fit& fit) {
  const Index step = ceil_div(genes, ceil_div(genes, batch_genes + batch_genes / 2));
  for (Index first = 0; first < genes; first += step) {
    fit(first, std::min(step, genes - first));
  }
}

/// Whether the models need only sums, and those of all genes at once are worth their memory.
bool sums_by_cell(const Context& context, const CountShape& shape, Models models) {
  Index bytes = 0;
  for (const GeneFits* model : models) {
    if (dynamic_cast<const SummedFits*>(model) == nullptr) {
      return false;
    }
    const CellLayout& layout = model->model().layout;
    const Index per_gene = layout.units() * DetectedColumns{layout.dimensions}.size();
    bytes += shape.features * per_gene * Index{sizeof(double)};
  }
  // Turning the matrix takes this much, and writes it twice.
  constexpr Index turned_entry_bytes = sizeof(std::int32_t) + sizeof(float);
  return shape.axis == Axis::cells &&
         bytes <= std::min(context.memory_available() / 2, 2 * shape.entries * turned_entry_bytes);
}

void fit_from_cells(const Context& context, const CountSource& by_cell, Models models,
                    Stage& stage) {
  const Index genes = by_cell.shape().features;
  std::vector<DetectedTable> tables;
  for (const GeneFits* model : models) {
    tables.push_back(static_cast<const SummedFits*>(model)->empty_table(context, genes));
  }
  // In a long block, each thread finds many cells of one unit, whose sums stay in its cache.
  constexpr Index available_bytes_per_entry = 128;
  const Index block_entries = std::min(4 * default_block_entries(context),
                                       context.memory_available() / available_bytes_per_entry);
  by_cell.scan(context, block_entries, [&](const CountBlock& block) {
    for (DetectedTable& table : tables) {
      table.add_cells(block);
    }
  });

  GeneBatch batch(context);
  for_each_batch(genes, affordable_batch(context, models), [&](Index first, Index count) {
    for (const auto& [model, table] : std::views::zip(models, tables)) {
      static_cast<SummedFits*>(model)->fit_sums(batch, table.genes().range(first, count), first);
    }
    stage.advance(count);
  });
}

void fit_from_genes(const Context& context, const CountSource& by_gene, Models models,
                    Stage& stage) {
  // A block of counts is held twice, and a batch of fits beside it.
  constexpr Index available_bytes_per_entry = 64;
  const Index batch_genes = affordable_batch(context, models);
  const CountShape shape = by_gene.shape();
  const Index room = std::min(context.memory_available(),
                              context.backend().available_bytes(context.memory_available()));
  const Index block_entries = std::min(room / available_bytes_per_entry,
                                       batch_genes * ceil_div(shape.entries + 1, shape.features));

  GeneBatch batch(context);
  by_gene.scan(context, block_entries, [&](const CountBlock& block) {
    for_each_batch(block.matrix.rows, batch_genes, [&](Index first, Index count) {
      for (GeneFits* model : models) {
        model->fit(batch, block.matrix.row_range(first, count), block.first + first);
      }
      stage.advance(count);
    });
  });
}

}  // namespace

void fit_all_genes(const Context& context, const CountSource& counts, Models models, Stage& stage) {
  if (sums_by_cell(context, counts.shape(), models)) {
    fit_from_cells(context, counts, models, stage);
  } else {
    fit_from_genes(context, *orient(context, counts, Axis::features), models, stage);
  }
}

}  // namespace cellwarp::de
