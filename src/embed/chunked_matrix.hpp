#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "backend/buffer.hpp"
#include "cellwarp/counts.hpp"
#include "core/file.hpp"

namespace cellwarp::embedding {

/// A sparse cells x features matrix for repeated products with dense panels.
///
/// It is cut into chunks of cells, each held by rows and by columns, so that both products gather.
/// Chunks stay on the device while it has room; the rest are read from a scratch file each time.
/// Where the cuts fall depends on the matrix alone, so the products' bits do too.
class ChunkedMatrix {
 public:
  /// Changes a row's values in place.
  using Weigh =
      std::function<void(Index cell, std::span<const std::int32_t> features, std::span<float>)>;

  /// `counts` has cells as its rows. `reserved_bytes` of the device's memory are left free.
  ChunkedMatrix(const Context& context, const CountSource& counts, const Weigh& weigh,
                Index reserved_bytes);

  Index rows() const { return rows_; }
  Index cols() const { return std::ssize(sums_); }
  /// Each column's sum, and its sum of squares.
  const std::vector<double>& sums() const { return sums_; }
  const std::vector<double>& squares() const { return squares_; }

  /// out = matrix * panel.
  void multiply(DeviceMatrix<const float> panel, DeviceMatrix<float> out) const;
  /// out = matrix' * panel.
  void multiply_transposed(DeviceMatrix<const float> panel, DeviceMatrix<float> out) const;

 private:
  /// One orientation of a chunk.
  struct Part {
    Index rows = 0;
    Index cols = 0;
    Index entries = 0;
    /// Where it starts in the scratch file, unless it is on the device.
    std::optional<Index> file_position;
    /// What `on_device` points into, on a device that shares the host's memory.
    SparseMatrix on_host;
    DeviceSparseInput on_device;
  };
  struct Chunk {
    Index first_row = 0;
    Part by_rows;
    Part by_columns;
  };

  void add_chunk(SparseMatrix rows, const Weigh& weigh);
  void store(SparseMatrix matrix, Part& part);
  void use(const Part& part, const std::function<void(const DeviceSparse&)>& work) const;

  const Context& context_;
  Index rows_ = 0;
  std::vector<double> sums_;
  std::vector<double> squares_;
  std::deque<Chunk> chunks_;
  Index room_bytes_ = 0;
  std::optional<File> scratch_;
  Index scratch_bytes_ = 0;
  mutable SparseMatrix read_back_;
};

}  // namespace cellwarp::embedding
