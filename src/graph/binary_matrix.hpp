#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "backend/buffer.hpp"
#include "backend/jaccard.hpp"
#include "cellwarp/matrix.hpp"
#include "core/parallel.hpp"

namespace cellwarp::graph {

/// The host's form of a `DeviceBinary`, at two bytes an entry.
struct BinaryMatrix {
  Index rows = 0;
  Index cols = 0;
  Array<std::uint32_t> offsets = {0};
  Array<std::uint16_t> indices;

  Index bands() const { return ceil_div(cols, band_width); }
  std::span<const std::uint16_t> entries(Index band, Index row) const {
    const std::uint32_t* bounds = offsets.data() + band * rows + row;
    return {indices.data() + bounds[0], indices.data() + bounds[1]};
  }
};

/// Collects the positions of sparse rows, whose indices must rise, into binary matrices.
class BinaryBuilder {
 public:
  BinaryBuilder(Workers workers, Index cols, Index expected_entries);

  Index rows() const { return rows_; }
  /// The rows of one matrix may have at most 2^32 - 1 entries between them.
  void add(SparseView rows);
  /// The rows added since the last call.
  BinaryMatrix take();

 private:
  Workers workers_;
  Index cols_;
  Index rows_ = 0;
  /// Row after row, and where each band of each row starts.
  Array<std::uint16_t> indices_;
  Array<std::uint32_t> starts_;
};

/// The positions of a sparse matrix, in blocks of `band_width` rows.
std::vector<BinaryMatrix> to_binary_blocks(Workers workers, SparseView matrix);

/// The matrix without its entries in the columns whose `is_kept` is 0 and not 1.
BinaryMatrix keep_columns(Workers workers, const BinaryMatrix& matrix,
                          std::span<const std::uint8_t> is_kept);

/// Needs at most `band_width` rows, so the result has one band. Its indices rise.
BinaryMatrix transpose(Workers workers, const BinaryMatrix& matrix);

/// A `DeviceInput` for a binary matrix.
class DeviceBinaryInput {
 public:
  DeviceBinaryInput(Backend& backend, const BinaryMatrix& host)
      : rows_(host.rows),
        cols_(host.cols),
        offsets_(backend, std::span(host.offsets)),
        indices_(backend, std::span(host.indices)) {}

  /// Also takes over the host's copy, for as long as the device needs it.
  DeviceBinaryInput(Backend& backend, BinaryMatrix&& host)
      : DeviceBinaryInput(backend, std::as_const(host)) {
    if (backend.shares_host_memory()) {
      owned_ = std::move(host);
    }
  }

  DeviceBinary view() const { return {rows_, cols_, offsets_.span(), indices_.span()}; }

 private:
  Index rows_;
  Index cols_;
  DeviceInput<std::uint32_t> offsets_;
  DeviceInput<std::uint16_t> indices_;
  BinaryMatrix owned_;
};

/// A `DeviceInput` for sets, which grows by one block of `band_width` sets at a time.
class DeviceSetsInput {
 public:
  explicit DeviceSetsInput(Backend& backend) : backend_(&backend) {}
  DeviceSetsInput(Backend& backend, std::vector<BinaryMatrix> blocks);

  /// The block must outlive this, unless it is moved in.
  template <class Block>
  void add(Block&& block) {
    append_sizes(block);
    blocks_.emplace_back(*backend_, std::forward<Block>(block));
    views_.push_back(blocks_.back().view());
  }

  /// Valid until the next `add` or `view`.
  DeviceSets view();

 private:
  void append_sizes(const BinaryMatrix& block);

  Backend* backend_;
  std::vector<DeviceBinaryInput> blocks_;
  std::vector<DeviceBinary> views_;
  Array<float> sizes_;
  DeviceInput<float> device_sizes_;
};

}  // namespace cellwarp::graph
