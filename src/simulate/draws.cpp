#include "simulate/draws.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/sparse_rows.hpp"
#include "core/stage.hpp"

namespace cellwarp::simulate {
namespace {

class SampledCounts final : public CountSource {
 public:
  SampledCounts(Index cells, Index features, Index expected_entries_per_cell, CellSampler sample)
      : shape_{cells, features, cells * features},
        cells_per_piece_(ceil_div(entries_per_task, expected_entries_per_cell + 1)),
        sample_(std::move(sample)) {}

  CountShape shape() const override { return shape_; }

  void scan(const Context& context, Index max_entries,
            const std::function<void(const CountBlock&)>& visit) const override {
    constexpr Index pieces_per_thread = 8;
    const Index cells_per_batch = cells_per_piece_ * pieces_per_thread * context.threads();
    std::vector<SparseMatrix> pieces(cells_per_batch / cells_per_piece_);
    std::vector<Array<float>> scratch(context.threads());
    Stage stage(context, "simulate", shape_.cells);

    for (Index first = 0; first < shape_.cells; first += cells_per_batch) {
      const Index count = std::min(cells_per_batch, shape_.cells - first);
      parallel_ranges(context, count, cells_per_piece_, [&](Index begin, Index end, int worker) {
        sample_cells(first + begin, first + end, pieces[begin / cells_per_piece_], scratch[worker]);
      });
      for (Index begin = 0; begin < count; begin += cells_per_piece_) {
        MemoryCounts(pieces[begin / cells_per_piece_].view(), Axis::cells)
            .scan(context, max_entries, [&](const CountBlock& block) {
              visit({first + begin + block.first, block.matrix});
            });
      }
      stage.advance(count);
    }
  }

 private:
  void sample_cells(Index begin, Index end, SparseMatrix& destination,
                    Array<float>& scratch) const {
    // Filled here, since neighbouring pieces share a cache line.
    SparseMatrix piece = std::move(destination);
    piece.cols = shape_.features;
    piece.offsets = {0};
    piece.indices.clear();
    piece.values.clear();
    for (Index cell = begin; cell < end; ++cell) {
      sample_(cell, piece, scratch);
      piece.end_row();
    }
    destination = std::move(piece);
  }

  CountShape shape_;
  Index cells_per_piece_;
  CellSampler sample_;
};

}  // namespace

std::vector<std::string> numbered(std::string_view prefix, Index count) {
  const std::size_t digits = std::to_string(count).size();
  std::vector<std::string> names;
  for (Index number = 1; number <= count; ++number) {
    names.push_back(fmt::format("{}{:0{}}", prefix, number, digits));
  }
  return names;
}

Slots::Slots(const StudyDesign& design, Index items)
    : items_(items),
      per_chromosome_(std::max<Index>(1, ceil_div(items, design.chromosomes))),
      width_(design.genome_length / design.chromosomes / per_chromosome_) {}

Interval Slots::slot(Index item) const {
  const Index start = item % per_chromosome_ * width_;
  return {fmt::format("chr{}", item / per_chromosome_ + 1), start, start + width_};
}

Index Slots::nearest(const Slots& other, Index item) const {
  const Index position = item % other.per_chromosome_ * other.width_ + other.width_ / 2;
  const Index first_of_chromosome = item / other.per_chromosome_ * per_chromosome_;
  return std::min(items_ - 1,
                  first_of_chromosome + std::min(per_chromosome_ - 1, position / width_));
}

std::unique_ptr<CountSource> sampled_counts(Index cells, Index features,
                                            Index expected_entries_per_cell, CellSampler sample) {
  return std::make_unique<SampledCounts>(cells, features, expected_entries_per_cell,
                                         std::move(sample));
}

}  // namespace cellwarp::simulate
