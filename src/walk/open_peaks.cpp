#include "walk/open_peaks.hpp"

#include <algorithm>

#include "walk/label_edges.hpp"
#include "walk/limits.hpp"

namespace cellwarp::walking {
namespace {

constexpr Index sampled_cells = 128;

Index entries_per_block(const CountShape& shape) {
  return ceil_div(shape.entries, std::max<Index>(shape.cells, 1)) *
         std::min(shape.cells, band_width);
}

}  // namespace

OpenPeaks::OpenPeaks(const Context& context, const CountSource& counts, Index reserved_bytes,
                     const CountVisitor& also_visit)
    : context_(context), by_cell_(orient(context, counts, Axis::cells)) {
  const CountShape shape = by_cell_->shape();
  const Index offsets = round_up(shape.cells, band_width) * ceil_div(shape.features, band_width);
  bytes_ = shape.entries * sizeof(std::uint16_t) + offsets * sizeof(std::uint32_t);
  // One block being gathered, its transpose, and the cells of each region.
  const Index working_bytes = 3 * entries_per_block(shape) * sizeof(std::uint16_t);
  is_resident_ = shape.cells <= band_width ||
                 bytes_ + working_bytes + reserved_bytes <= context.memory_available();
  sample_.cols = shape.features;

  scan(
      [&](const CountBlock& block) {
        record(block);
        if (also_visit) {
          also_visit(block);
        }
      },
      [&](Index first_cell, graph::BinaryMatrix&& block) {
        if (shape.cells > band_width) {
          context.report_progress("graph", first_cell + block.rows, shape.cells);
        }

        if (is_resident_) {
          blocks_.push_back(std::move(block));
        }
      });
}

std::vector<bool> OpenPeaks::has_any(Index cells) const {
  std::vector<bool> flags(depths_.begin(), depths_.end());
  flags.resize(cells);
  return flags;
}

void OpenPeaks::record(const CountBlock& block) {
  const Index step = ceil_div(by_cell_->shape().cells, sampled_cells);
  for (Index row = 0; row < block.matrix.rows; ++row) {
    const auto peaks = block.matrix.row_indices(row);
    if (std::ssize(peaks) > max_open_peaks) {
      fail_input("cell {} has {} open peaks, and the limit is {}; give peaks, not single bases",
                 block.first + row + 1, peaks.size(), max_open_peaks);
    }
    depths_.push_back(static_cast<std::int32_t>(peaks.size()));
    if ((block.first + row) % step == 0) {
      sample_.indices.insert(sample_.indices.end(), peaks.begin(), peaks.end());
      sample_.end_row();
    }
  }
}

void OpenPeaks::scan(const CountVisitor& visit_counts,
                     const std::function<void(Index, graph::BinaryMatrix&&)>& visit_block) const {
  const CountShape shape = by_cell_->shape();
  graph::BinaryBuilder builder(context_, shape.features, entries_per_block(shape) * 9 / 8);
  by_cell_->scan(context_, block_entries, [&](const CountBlock& block) {
    visit_counts(block);
    for (Index row = 0; row < block.matrix.rows;) {
      const Index rows = std::min(block.matrix.rows - row, band_width - builder.rows());
      builder.add(block.matrix.row_range(row, rows));
      row += rows;
      if (builder.rows() == band_width || block.first + row == shape.cells) {
        const Index first_cell = block.first + row - builder.rows();
        visit_block(first_cell, builder.take());
      }
    }
  });
}

void OpenPeaks::for_each_block(const BlockVisitor& visit) const {
  if (!is_resident_) {
    scan([](const CountBlock&) {}, visit);
    return;
  }
  for (Index block = 0; block < std::ssize(blocks_); ++block) {
    context_.throw_if_cancelled();
    visit(block * band_width, blocks_[block]);
  }
}

graph::DeviceSetsInput OpenPeaks::to_device() const {
  Backend& backend = context_.backend();
  if (!is_resident_ || !backend.shares_host_memory()) {
    require_memory(bytes_, backend.available_bytes(context_.memory_available()),
                   "the open peaks of all cells", "raise --memory, or use --graph factored");
  }
  graph::DeviceSetsInput sets(backend);
  if (is_resident_) {
    for (const graph::BinaryMatrix& block : blocks_) {
      sets.add(block);
    }
  } else {
    scan([](const CountBlock&) {},
         [&](Index, graph::BinaryMatrix&& block) { sets.add(std::move(block)); });
  }
  return sets;
}

double OpenPeaks::mean_similarity() const {
  Backend& backend = context_.backend();
  const Index count = sample_.rows();
  graph::DeviceSetsInput sets(backend, graph::to_binary_blocks(context_, sample_));
  const DeviceBuffer<float> tiles(backend, SymmetricTiles::size(count));
  backend.primitives<JaccardPrimitives>().all_pairs(sets.view(), SetSimilarity::jaccard, 0,
                                                    tiles.span());
  const Array<float> similarities = to_host(backend, tiles.span());
  double sum = 0;
  for (Index col = 1; col < count; ++col) {
    for (Index row = 0; row < col; ++row) {
      sum += similarities[SymmetricTiles::offset(row, col)];
    }
  }
  return 2 * sum / static_cast<double>(count * (count - 1));
}

}  // namespace cellwarp::walking
