#include "walk/neighbor_graphs.hpp"

#include <algorithm>
#include <numeric>

#include "walk/limits.hpp"

namespace cellwarp::walking {
namespace {

/// For each cell, where the rows of `neighbors` name it.
class Mentions {
 public:
  explicit Mentions(const Matrix<std::int32_t>& neighbors) : starts_(neighbors.rows() + 2, 0) {
    for (const std::int32_t cell : neighbors.values()) {
      starts_[cell + 2] += cell >= 0 ? 1 : 0;
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    mentions_.resize(starts_.back());
    for (std::int32_t row = 0; row < neighbors.rows(); ++row) {
      for (std::int32_t place = 0; place < neighbors.cols(); ++place) {
        if (const std::int32_t cell = neighbors(row, place); cell >= 0) {
          mentions_[starts_[cell + 1]++] = {row, place};
        }
      }
    }
  }

  struct Mention {
    std::int32_t row;
    std::int32_t place;
  };

  std::span<const Mention> of(Index cell) const {
    return {mentions_.data() + starts_[cell], mentions_.data() + starts_[cell + 1]};
  }

 private:
  std::vector<Index> starts_;
  Array<Mention> mentions_;
};

/// Builds a square matrix on all threads; `push_row(row, part, worker)` pushes one row's entries.
template <class PushRow>
SparseMatrix build_rows(const Context& context, Index rows, const PushRow& push_row) {
  constexpr Index rows_per_task = 1024;
  std::vector<SparseMatrix> parts(ceil_div(rows, rows_per_task));
  parallel_ranges(context, rows, rows_per_task, [&](Index begin, Index end, int worker) {
    SparseMatrix& part = parts[begin / rows_per_task];
    for (Index row = begin; row < end; ++row) {
      push_row(static_cast<std::int32_t>(row), part, worker);
      part.end_row();
    }
    part.indices.shrink_to_fit();
    part.values.shrink_to_fit();
  });

  Index entries = 0;
  for (const SparseMatrix& part : parts) {
    entries += part.entries();
  }
  require_memory(entries * (sizeof(float) + sizeof(std::int32_t)), context.memory_available(),
                 "the cell graph", "raise --memory, or lower -k");
  SparseMatrix matrix{.cols = rows};
  matrix.indices.reserve(entries);
  matrix.values.reserve(entries);
  for (SparseMatrix& part : parts) {
    const Index first = matrix.entries();
    for (Index row = 1; row <= part.rows(); ++row) {
      matrix.offsets.push_back(first + part.offsets[row]);
    }
    matrix.indices.insert(matrix.indices.end(), part.indices.begin(), part.indices.end());
    matrix.values.insert(matrix.values.end(), part.values.begin(), part.values.end());
    part = {};
  }
  return matrix;
}

}  // namespace

SparseMatrix jaccard_neighbor_weights(const Context& context, const OpenPeaks& open_peaks, Index k,
                                      float diagonal) {
  Backend& backend = context.backend();
  Matrix<std::int32_t> neighbors(open_peaks.cells(), k);
  Matrix<float> similarities(open_peaks.cells(), k);
  const DeviceOutput<std::int32_t> found(backend, neighbors.view());
  const DeviceOutput<float> values(backend, similarities.view());
  backend.primitives<JaccardPrimitives>().nearest(open_peaks.to_device().view(), found.matrix(),
                                                  values.matrix());
  found.fetch();
  values.fetch();

  const Mentions mentions(neighbors);
  return build_rows(context, neighbors.rows(), [&](std::int32_t cell, SparseMatrix& part, int) {
    part.push(cell, diagonal);
    const auto own = neighbors.row(cell);
    for (Index place = 0; place < k && own[place] >= 0; ++place) {
      part.push(own[place], similarities(cell, place));
    }
    for (const auto [other, place] : mentions.of(cell)) {
      if (std::ranges::find(own, other) == own.end()) {
        part.push(other, similarities(other, place));
      }
    }
  });
}

SparseMatrix shared_neighbor_weights(const Context& context, const Matrix<std::int32_t>& neighbors,
                                     float diagonal) {
  constexpr Index pruning_divisor = 15;
  const Index size = neighbors.cols() + 1;
  const Mentions mentions(neighbors);
  struct Tally {
    std::vector<std::uint16_t> shared;
    std::vector<std::int32_t> seen;
  };
  std::vector<Tally> tallies(context.threads());

  return build_rows(
      context, neighbors.rows(), [&](std::int32_t cell, SparseMatrix& part, int worker) {
        Tally& tally = tallies[worker];
        tally.shared.resize(neighbors.rows());
        const auto count = [&](std::int32_t other) {
          if (tally.shared[other]++ == 0) {
            tally.seen.push_back(other);
          }
        };
        for (Index place = 0; place < size; ++place) {
          const std::int32_t member = place == 0 ? cell : neighbors(cell, place - 1);
          if (member >= 0) {
            count(member);
            for (const Mentions::Mention mention : mentions.of(member)) {
              count(mention.row);
            }
          }
        }
        for (const std::int32_t other : tally.seen) {
          const Index shared = std::exchange(tally.shared[other], 0);
          if (other == cell) {
            part.push(cell, diagonal);
          } else if (shared * pruning_divisor >= 2 * size - shared) {
            part.push(other, static_cast<float>(shared) / static_cast<float>(2 * size - shared));
          }
        }
        tally.seen.clear();
      });
}

}  // namespace cellwarp::walking
