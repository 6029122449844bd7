#include "de/gene_batch.hpp"

#include <numeric>

#include "core/parallel.hpp"
#include "core/sparse_rows.hpp"

namespace cellwarp::de {

DeviceCells::DeviceCells(Backend& backend, const CellLayout& layout,
                         std::span<const double> offsets)
    : unit_starts_(to_device(backend, layout.unit_starts)),
      products_(backend, layout.products.view()),
      table_(layout.shape()) {
  if (!offsets.empty()) {
    std::vector<float> by_position(layout.positions());
    for (std::size_t row = 0; row < offsets.size(); ++row) {
      by_position[layout.position_of_row[row]] = static_cast<float>(offsets[row]);
    }
    offsets_ = to_device(backend, by_position);
  }
  table_.unit_starts = unit_starts_.span();
  table_.products = products_.matrix();
  table_.offsets = offsets_.span();
}

GeneBatch::GeneBatch(const Context& context)
    : context_(context),
      primitives_(context.backend().primitives<LikelihoodPrimitives>()),
      workspaces_(context.threads()) {}

Index GeneBatch::bytes_per_gene(const CellLayout& layout) {
  // The sums of a pass, and a fit's state, which is a few times their size.
  constexpr Index copies = 4;
  const Index per_unit = copies * layout.shape().channel_start(count_channels) + layout.dimensions;
  return layout.units() * per_unit * Index{sizeof(double)};
}

void GeneBatch::start(const DeviceCells& cells, Index genes) {
  cells_ = &cells;
  genes_ = genes;
  units_ = cells.table().units();
}

void GeneBatch::start(const DeviceCells& cells, const CellPlaces& places, const SparseView& genes) {
  start(cells, genes.rows);
  counts_.offsets.assign(genes_ * units_ + 1, 0);
  parallel_for(context_, genes_, [&](Index gene, int) {
    std::vector<Index> tallies(units_);
    for (const std::int32_t cell : genes.row_indices(gene)) {
      if (const Index position = places.position(cell); position != CellPlaces::left_out) {
        ++tallies[places.unit_at(position)];
      }
    }
    std::ranges::copy(tallies, &counts_.offsets[gene * units_ + 1]);
  });
  std::partial_sum(counts_.offsets.begin(), counts_.offsets.end(), counts_.offsets.begin());
  make_room(counts_, counts_.entries());

  parallel_for(context_, genes_, [&](Index gene, int) {
    const auto first_offset = counts_.offsets.begin() + gene * units_;
    std::vector<Index> next(first_offset, first_offset + units_);
    std::int32_t* positions = counts_.indices.data();
    float* values = counts_.values.data();
    const std::span<const std::int32_t> gene_cells = genes.row_indices(gene);
    const std::span<const float> gene_values = genes.row_values(gene);
    for (std::size_t entry = 0; entry < gene_cells.size(); ++entry) {
      const Index position = places.position(gene_cells[entry]);
      if (position != CellPlaces::left_out) {
        const Index target = next[places.unit_at(position)]++;
        positions[target] = static_cast<std::int32_t>(position);
        values[target] = gene_values[entry];
      }
    }
  });
  device_counts_ = DeviceSparseInput(context_.backend(), counts_);
}

MatrixView<double> GeneBatch::sums(Index rows, Index cols) {
  if (std::ssize(sums_) < rows * cols) {
    sums_ = Array<double>(rows * cols);
  }
  return {sums_.data(), rows, cols};
}

void GeneBatch::pass(std::span<const std::int32_t> genes, std::span<const float> sizes,
                     MatrixView<const float> coefficients, MatrixView<double> sums, int channels) {
  Backend& backend = context_.backend();
  const DeviceInput<float> input(backend, coefficients);
  const DeviceOutput<double> output(backend, sums);
  if (channels == logistic_channels) {
    primitives_.logistic_sums(cells_->table(), input.matrix(), output.matrix());
  } else {
    const DeviceInput<std::int32_t> device_genes(backend, genes);
    const DeviceInput<float> device_sizes(backend, sizes);
    primitives_.count_sums(cells_->table(),
                           {device_counts_.view(), device_genes.span(), device_sizes.span()},
                           input.matrix(), output.matrix());
  }
  output.fetch();
}

void GeneBatch::converge(std::span<std::optional<LaplaceFit>> fits, int channels) {
  const UnitTable& table = cells_->table();
  std::vector<std::int32_t> active(fits.size());
  std::iota(active.begin(), active.end(), 0);
  Matrix<float> coefficients(std::ssize(fits), units_ * table.dimensions);
  std::vector<float> sizes(fits.size());
  while (true) {
    std::erase_if(active, [&](std::int32_t gene) { return !fits[gene] || fits[gene]->is_done(); });
    const Index requests = std::ssize(active);
    if (requests == 0) {
      return;
    }
    parallel_ranges(context_, requests, 16, [&](Index begin, Index end, int) {
      for (Index i = begin; i < end; ++i) {
        sizes[i] = fits[active[i]]->request(coefficients.row(i));
      }
    });
    const MatrixView<double> results = sums(requests, units_ * table.channel_start(channels));
    pass(active, std::span(sizes).first(requests), coefficients.view().row_range(0, requests),
         results, channels);
    parallel_for(context_, requests, [&](Index i, int worker) {
      fits[active[i]]->advance(results.row(i), workspaces_[worker].working);
    });
  }
}

void GeneBatch::for_each_gene(const std::function<void(Index, WorkingModel&)>& body) {
  parallel_for(context_, genes_,
               [&](Index gene, int worker) { body(gene, workspaces_[worker].working); });
}

}  // namespace cellwarp::de
