#include <algorithm>

#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"
#include "backend/row_range.hpp"
#include "kernels/transposition.cuh"

namespace cellwarp::gpu {
namespace {

/// 48 MiB of marks and starts.
constexpr Index max_table_size = Index{1} << 22;

class CudaTransposition final : public TranspositionPrimitives {
 public:
  explicit CudaTransposition(CudaBackend& backend) : backend_(backend) {}

  void count_columns(const DeviceSparse& block, DeviceSpan<std::int32_t> counts) override {
    launch(backend_, "count_entries", count_entries, threads_for(block.indices.size()),
           block.indices, counts);
  }

  void append_columns(const DeviceSparse& block, Index first_row,
                      const GrowingRows& transposed) override {
    if (block.indices.empty()) {
      return;
    }
    const Index step = ceil_div(max_table_size, block.cols) * strip_rows;
    const Index row_length = ceil_div(block.indices.size(), block.rows);
    const auto threads = static_cast<int>(std::min<Index>(round_up(row_length, warp_size), 256));
    for (Index first = 0; first < block.rows; first += step) {
      append_strips(row_range(block, first, std::min(step, block.rows - first)), first_row + first,
                    threads, transposed);
    }
  }

 private:
  void append_strips(const DeviceSparse& rows, Index first_row, int threads_per_row,
                     const GrowingRows& transposed) const {
    DeviceBuffer<unsigned> marks(backend_, ceil_div(rows.rows, strip_rows), rows.cols);
    const DeviceBuffer<Index> starts(backend_, marks.rows(), marks.cols());
    const StripTable table{marks.matrix(), starts.matrix()};
    const LaunchShape by_row{.blocks = rows.rows, .threads = threads_per_row};
    marks.zero();
    launch(backend_, "mark_entries", mark_entries, by_row, rows, table);
    launch(backend_, "find_strip_starts", find_strip_starts, threads_for(rows.cols), table,
           transposed.cursors);
    launch(backend_, "move_entries", move_entries, by_row, rows, first_row, table, transposed);
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_transposition(CudaBackend& backend) {
  backend.provide<TranspositionPrimitives>(std::make_unique<CudaTransposition>(backend));
}

}  // namespace cellwarp::gpu
