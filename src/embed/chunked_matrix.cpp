#include "embed/chunked_matrix.hpp"

#include "backend/sparse.hpp"
#include "core/sparse_rows.hpp"

namespace cellwarp::embedding {
namespace {

/// A chunk's rows of a 16-wide panel fill half a MiB, which a core's cache can hold.
constexpr Index max_chunk_rows = 8192;
constexpr Index max_chunk_entries = Index{1} << 21;
constexpr Index bytes_per_entry = sizeof(std::int32_t) + sizeof(float);
/// The chunk being built, its transposition, the source's block and a chunk being read back.
constexpr Index working_chunks = 6;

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

  SparseMatrix pending{.cols = cols()};
  make_room(pending, std::min(counts.shape().entries, max_chunk_entries) + cols());
  pending.indices.clear();
  pending.values.clear();
  const Index block_entries = std::min(max_chunk_entries, default_block_entries(context));
  counts.scan(context, block_entries, [&](const CountBlock& block) {
    for (Index row = 0; row < block.matrix.rows; ++row) {
      const std::span<const std::int32_t> indices = block.matrix.row_indices(row);
      const Index begin = pending.entries();
      pending.indices.resize(begin + indices.size());
      pending.values.resize(begin + indices.size());
      std::ranges::copy(indices, pending.indices.begin() + begin);
      std::ranges::copy(block.matrix.row_values(row), pending.values.begin() + begin);
      pending.end_row();
      if (pending.rows() == max_chunk_rows || pending.entries() >= max_chunk_entries) {
        add_chunk(pending, weigh);
      }
    }
  });
  if (pending.rows() > 0) {
    add_chunk(pending, weigh);
  }
}

/// Leaves `rows` empty, with its memory ready for the next chunk.
void ChunkedMatrix::add_chunk(SparseMatrix& rows, const Weigh& weigh) {
  const Index* offsets = rows.offsets.data();
  parallel_rows(context_, offsets, rows.rows(), entries_per_task, [&](Index begin, Index end, int) {
    for (Index row = begin; row < end; ++row) {
      weigh(rows_ + row, rows.view().row_indices(row),
            std::span(rows.values).subspan(offsets[row], offsets[row + 1] - offsets[row]));
    }
  });

  SparseMatrix columns =
      load_counts(context_, MemoryCounts(rows.view(), Axis::cells), Axis::features);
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
  store(rows, chunk.by_rows);
  store(std::move(columns), chunk.by_columns);
  rows.offsets.resize(1);
  rows.indices.clear();
  rows.values.clear();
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
