#include "embed/chunked_matrix.hpp"

#include <algorithm>
#include <utility>

#include "backend/sparse.hpp"
#include "core/append_rows.hpp"
#include "core/hold_counts.hpp"

namespace cellwarp::embedding {
namespace {

/// A chunk's rows of a 16-wide panel fill half a MiB, which a core's cache can hold.
constexpr Index max_chunk_rows = 8192;
constexpr Index max_chunk_entries = Index{1} << 21;
constexpr Index bytes_per_entry = sizeof(std::int32_t) + sizeof(float);
/// The reserved arrays of a chunk's rows each end within a huge page.
constexpr Index chunk_slack_bytes = Index{2} << 20;
/// The chunk being built, its transposition, the source's block and a chunk being read back.
constexpr Index working_chunks = 6;

/// How many of the first rows of `rest` the chunk takes.
Index rows_until_full(const SparseMatrix& chunk, SparseView rest) {
  const Index most = std::min(rest.rows, max_chunk_rows - chunk.rows());
  const Index full = rest.offsets[0] + max_chunk_entries - chunk.entries();
  return std::lower_bound(rest.offsets, rest.offsets + most, full) - rest.offsets;
}

/// Calls `transfer(data, bytes)` for each array of a matrix.
template <class Transfer>
void for_each_array(SparseMatrix& matrix, const Transfer& transfer) {
  transfer(matrix.offsets.data(), std::ssize(matrix.offsets) * Index{sizeof(Index)});
  transfer(matrix.indices.data(), std::ssize(matrix.indices) * Index{sizeof(std::int32_t)});
  transfer(matrix.values.data(), std::ssize(matrix.values) * Index{sizeof(float)});
}

}  // namespace

ChunkedMatrix::ChunkedMatrix(const Context& context, const CountSource& counts, const Weigh& weigh,
                             Index reserved_bytes)
    : context_(context), sums_(counts.shape().features, 0), squares_(counts.shape().features, 0) {
  room_bytes_ = context.backend().available_bytes(context.memory_available()) / 10 * 9 -
                reserved_bytes - working_chunks * max_chunk_entries * bytes_per_entry;

  // Reserved pages cost nothing until they are touched.
  const Index room = std::min(counts.shape().entries, max_chunk_entries + cols());
  SparseMatrix pending{.cols = cols()};
  const Index block_entries = std::min(max_chunk_entries, default_block_entries(context));
  counts.scan(context, block_entries, [&](const CountBlock& block) {
    for (SparseView rest = block.matrix; rest.rows > 0;) {
      const Index count = rows_until_full(pending, rest);
      pending.indices.reserve(room);
      pending.values.reserve(room);
      append_rows(context, pending, rest.row_range(0, count));
      rest = rest.row_range(count, rest.rows - count);
      if (pending.rows() == max_chunk_rows || pending.entries() >= max_chunk_entries) {
        add_chunk(std::exchange(pending, {.cols = cols()}), weigh);
      }
    }
  });
  if (pending.rows() > 0) {
    add_chunk(std::move(pending), weigh);
  }
}

void ChunkedMatrix::add_chunk(SparseMatrix rows, const Weigh& weigh) {
  const Index* offsets = rows.offsets.data();
  parallel_rows(context_, offsets, rows.rows(), entries_per_task, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      weigh(rows_ + row, rows.view().row_indices(row),
            std::span(rows.values).subspan(offsets[row], offsets[row + 1] - offsets[row]));
    }
  });

  // Each thread keeps a count for every column, which pays only if it has more entries than that.
  const Index threads = std::clamp<Index>(rows.entries() / cols() / 4, 1, context_.threads());
  SparseMatrix columns =
      transpose(Workers(static_cast<int>(threads), context_.cancel_flag()), rows);
  parallel_rows(context_, columns.offsets.data(), cols(), entries_per_task,
                [&](Index begin, Index end, int) {
                  for (Index column = begin; column < end; ++column) {
                    double sum = 0;
                    double square = 0;
                    for (const double value : columns.view().row_values(column)) {
                      sum += value;
                      square += value * value;
                    }
                    sums_[column] += sum;
                    squares_[column] += square;
                  }
                });

  Chunk& chunk = chunks_.emplace_back();
  chunk.first_row = rows_;
  rows_ += rows.rows();
  room_bytes_ -= chunk_slack_bytes;
  store(std::move(rows), chunk.by_rows);
  store(std::move(columns), chunk.by_columns);
}

void ChunkedMatrix::store(SparseMatrix matrix, Part& part) {
  part.rows = matrix.rows();
  part.cols = matrix.cols;
  part.entries = matrix.entries();
  room_bytes_ -= part.entries * bytes_per_entry + part.rows * Index{sizeof(Index)};
  if (room_bytes_ >= 0) {
    Backend& backend = context_.backend();
    part.on_device = DeviceSparseInput(backend, matrix);
    if (backend.shares_host_memory()) {
      part.on_host = std::move(matrix);
    } else {
      backend.synchronize();  // the upload has to end before its source does
    }
    return;
  }

  if (!scratch_) {
    scratch_ = File::temporary(context_.scratch());
  }
  part.file_position = scratch_bytes_;
  for_each_array(matrix, [&](const void* data, Index bytes) {
    scratch_->write_at(scratch_bytes_, data, bytes);
    scratch_bytes_ += bytes;
  });
}

void ChunkedMatrix::use(const Part& part,
                        const std::function<void(const DeviceSparse&)>& work) const {
  if (!part.file_position) {
    work(part.on_device.view());
    return;
  }
  read_back_.cols = part.cols;
  read_back_.offsets.resize(part.rows + 1);
  make_room(read_back_, part.entries);
  Index position = *part.file_position;
  for_each_array(read_back_, [&](void* data, Index bytes) {
    scratch_->read_at(position, data, bytes);
    position += bytes;
  });
  const DeviceSparseInput uploaded(context_.backend(), read_back_);
  work(uploaded.view());
  context_.backend().synchronize();
}

void ChunkedMatrix::multiply(DeviceMatrix<const float> panel, DeviceMatrix<float> out) const {
  auto& sparse = context_.backend().primitives<SparsePrimitives>();
  for (const Chunk& chunk : chunks_) {
    use(chunk.by_rows, [&](const DeviceSparse& rows) {
      sparse.multiply(rows, panel, out.row_range(chunk.first_row, rows.rows), {});
    });
  }
}

void ChunkedMatrix::multiply_transposed(DeviceMatrix<const float> panel,
                                        DeviceMatrix<float> out) const {
  auto& sparse = context_.backend().primitives<SparsePrimitives>();
  for (const Chunk& chunk : chunks_) {
    use(chunk.by_columns, [&](const DeviceSparse& columns) {
      sparse.multiply(columns, panel.row_range(chunk.first_row, columns.cols), out,
                      {.keep = chunk.first_row == 0 ? 0.0F : 1.0F});
    });
  }
}

}  // namespace cellwarp::embedding
