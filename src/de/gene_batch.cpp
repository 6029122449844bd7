#include "de/gene_batch.hpp"

#include <numeric>

#include "core/parallel.hpp"
#include "core/sparse_rows.hpp"

namespace cellwarp::de {
namespace {

template <class T>
DeviceBuffer<T> by_position(Backend& backend, const CellLayout& layout,
                            std::span<const double> by_row) {
  if (by_row.empty()) {
    return {};
  }
  std::vector<T> values(layout.positions());
  for (std::size_t row = 0; row < by_row.size(); ++row) {
    values[layout.position_of_row[row]] = static_cast<T>(by_row[row]);
  }
  return to_device(backend, values);
}

}  // namespace

DeviceCells::DeviceCells(Backend& backend, const CellLayout& layout, std::span<const Index> cells,
                         Index matrix_cells, std::span<const double> offsets,
                         std::span<const double> scales)
    : places_(matrix_cells),
      unit_starts_(to_device(backend, layout.unit_starts)),
      products_(backend, layout.products.view()),
      offsets_(by_position<float>(backend, layout, offsets)),
      scales_(by_position<double>(backend, layout, scales)),
      table_(layout.shape()) {
  for (std::size_t row = 0; row < cells.size(); ++row) {
    places_[cells[row]] = {layout.unit_of_row[row], layout.position_of_row[row]};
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
  const Index per_unit =
      copies * layout.shape().channel_start(count_channels) + layout.fixed.cols();
  return layout.units() * per_unit * Index{sizeof(double)};
}

void GeneBatch::load(const SparseView& genes, const DeviceCells& cells) {
  cells_ = &cells;
  genes_ = genes.rows;
  units_ = cells.table().units();
  const DeviceCells::Place* places = cells.places().data();

  counts_.offsets.assign(genes_ * units_ + 1, 0);
  parallel_for(context_, genes_, [&](Index gene, int) {
    // Cells that are left out go to a spare tally before the first unit, which saves a branch.
    std::vector<Index> tallies(units_ + 1);
    for (const std::int32_t cell : genes.row_indices(gene)) {
      ++tallies[places[cell].unit + 1];
    }
    std::copy(tallies.begin() + 1, tallies.end(), &counts_.offsets[gene * units_ + 1]);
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
      const auto [unit, position] = places[gene_cells[entry]];
      if (unit >= 0) {
        const Index target = next[unit]++;
        positions[target] = position;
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

MatrixView<const double> GeneBatch::detected_sums() {
  const MatrixView<double> host = sums(counts_.rows(), pair_count(cells_->table().dimensions + 1));
  const DeviceOutput<double> output(context_.backend(), host);
  primitives_.detected_sums(cells_->table(), device_counts_.view(), cells_->scales(),
                            output.matrix());
  output.fetch();
  return host;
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
