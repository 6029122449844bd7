#include "graph/binary_matrix.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace cellwarp::graph {

BinaryBuilder::BinaryBuilder(Workers workers, Index cols, Index expected_entries)
    : workers_(workers), cols_(cols) {
  indices_.reserve(expected_entries);
}

void BinaryBuilder::add(SparseView rows) {
  const Index bands = ceil_div(cols_, band_width);
  const Index first_entry = std::ssize(indices_);
  indices_.resize(first_entry + rows.entries());
  starts_.resize((rows_ + rows.rows) * bands);

  constexpr Index rows_per_task = 32;
  parallel_ranges(workers_, rows.rows, rows_per_task, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      const auto columns = rows.row_indices(row);
      const Index start = first_entry + rows.offsets[row] - rows.offsets[0];
      std::ranges::transform(columns, indices_.data() + start, [](std::uint32_t column) {
        return static_cast<std::uint16_t>(column % band_width);
      });
      auto position = columns.begin();
      for (Index band = 0; band < bands; ++band) {
        position = std::lower_bound(position, columns.end(), band * band_width);
        starts_[(rows_ + row) * bands + band] = start + (position - columns.begin());
      }
    }
  });
  rows_ += rows.rows;
}

BinaryMatrix BinaryBuilder::take() {
  BinaryMatrix matrix{.rows = rows_, .cols = cols_};
  const Index bands = matrix.bands();
  starts_.push_back(indices_.size());
  matrix.offsets.reserve(starts_.size());
  for (Index band = 0; band < bands; ++band) {
    for (Index row = 0; row < rows_; ++row) {
      const std::uint32_t* bounds = &starts_[row * bands + band];
      matrix.offsets.push_back(matrix.offsets.back() + bounds[1] - bounds[0]);
    }
  }
  matrix.indices.resize(indices_.size());
  constexpr Index rows_per_task = 256;
  parallel_ranges(workers_, rows_, rows_per_task, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      for (Index band = 0; band < bands; ++band) {
        const std::uint32_t* bounds = &starts_[row * bands + band];
        std::copy(indices_.data() + bounds[0], indices_.data() + bounds[1],
                  matrix.indices.data() + matrix.offsets[band * rows_ + row]);
      }
    }
  });
  rows_ = 0;
  indices_.clear();
  starts_.clear();
  return matrix;
}

std::vector<BinaryMatrix> to_binary_blocks(Workers workers, SparseView matrix) {
  std::vector<BinaryMatrix> blocks;
  BinaryBuilder builder(workers, matrix.cols, 0);
  for (Index first = 0; first < matrix.rows; first += band_width) {
    builder.add(matrix.row_range(first, std::min(band_width, matrix.rows - first)));
    blocks.push_back(builder.take());
  }
  return blocks;
}

BinaryMatrix keep_columns(Workers workers, const BinaryMatrix& matrix,
                          std::span<const std::uint8_t> is_kept) {
  BinaryMatrix result{.rows = matrix.rows, .cols = matrix.cols};
  result.offsets.resize(matrix.offsets.size());
  std::vector<Array<std::uint16_t>> kept(matrix.bands());
  parallel_for(workers, matrix.bands(), [&](Index band, int) {
    const std::uint8_t* flags = is_kept.data() + band * band_width;
    std::array<std::uint16_t, band_width> row_entries;
    for (Index row = 0; row < matrix.rows; ++row) {
      std::uint32_t count = 0;
      for (const std::uint16_t col : matrix.entries(band, row)) {
        row_entries[count] = col;
        count += flags[col];
      }
      kept[band].insert(kept[band].end(), row_entries.begin(), row_entries.begin() + count);
      result.offsets[band * matrix.rows + row + 1] = count;
    }
  });
  std::partial_sum(result.offsets.begin(), result.offsets.end(), result.offsets.begin());
  result.indices.reserve(result.offsets.back());
  for (const Array<std::uint16_t>& band : kept) {
    result.indices.insert(result.indices.end(), band.begin(), band.end());
  }
  return result;
}

BinaryMatrix transpose(Workers workers, const BinaryMatrix& matrix) {
  BinaryMatrix result{.rows = matrix.cols, .cols = matrix.rows};
  result.offsets.resize(matrix.cols + 1);
  result.offsets.back() = matrix.offsets.back();
  result.indices.resize(matrix.indices.size());

  // A band's entries take up the same positions in both matrices.
  parallel_for(workers, matrix.bands(), [&](Index band, int) {
    const std::uint32_t begin = matrix.offsets[band * matrix.rows];
    const std::uint32_t end = matrix.offsets[(band + 1) * matrix.rows];
    std::array<std::uint32_t, band_width> cursors = {};
    for (const std::uint16_t col : std::span(matrix.indices).subspan(begin, end - begin)) {
      ++cursors[col];
    }
    std::exclusive_scan(cursors.begin(), cursors.end(), cursors.begin(), begin);
    std::copy_n(cursors.begin(), std::min(band_width, matrix.cols - band * band_width),
                result.offsets.begin() + band * band_width);
    std::uint16_t* target = result.indices.data();
    for (Index row = 0; row < matrix.rows; ++row) {
      for (const std::uint16_t col : matrix.entries(band, row)) {
        target[cursors[col]++] = static_cast<std::uint16_t>(row);
      }
    }
  });
  return result;
}

DeviceSetsInput::DeviceSetsInput(Backend& backend, std::vector<BinaryMatrix> blocks)
    : backend_(&backend) {
  for (BinaryMatrix& block : blocks) {
    add(std::move(block));
  }
}

DeviceSets DeviceSetsInput::view() {
  device_sizes_ = DeviceInput<float>(*backend_, sizes_);
  return {views_, device_sizes_.span()};
}

void DeviceSetsInput::append_sizes(const BinaryMatrix& block) {
  const Index first = std::ssize(sizes_);
  sizes_.resize(first + block.rows, 0);
  for (Index band = 0; band < block.bands(); ++band) {
    for (Index row = 0; row < block.rows; ++row) {
      sizes_[first + row] += static_cast<float>(block.entries(band, row).size());
    }
  }
}

}  // namespace cellwarp::graph
