#include <algorithm>
#include <functional>

#include "backend/buffer.hpp"
#include "backend/cuda/launch.cuh"
#include "backend/jaccard.hpp"
#include "kernels/set_overlap.cuh"
#include "kernels/tiled_products.cuh"

namespace cellwarp::gpu {
namespace {

class CudaJaccard final : public JaccardPrimitives {
 public:
  explicit CudaJaccard(CudaBackend& backend) : backend_(backend) {}

  void all_pairs(const DeviceSets& sets, SetSimilarity kind, float diagonal,
                 DeviceSpan<float> tiles) override {
    for_each_block_pair(sets, /*upper_only=*/true, [&](const SharedCounts& shared) {
      launch(backend_, "store_similarities", store_similarities_kernel,
             threads_for(shared.counts.rows() * shared.counts.cols()), shared, kind, diagonal,
             tiles);
    });
  }

  void nearest(const DeviceSets& sets, DeviceMatrix<std::int32_t> neighbors,
               DeviceMatrix<float> similarities) override {
    for_each_block_pair(sets, /*upper_only=*/false, [&](const SharedCounts& shared) {
      launch(backend_, "keep_nearest", keep_nearest_kernel, warps_for(shared.counts.rows()), shared,
             neighbors, similarities);
    });
  }

  void multiply(DeviceSpan<const float> tiles, DeviceMatrix<const float> x, DeviceMatrix<float> out,
                const PanelUpdate& update) override {
    const LaunchShape shape = {.blocks = ceil_div(x.rows(), SymmetricTiles::side),
                               .threads = symmetric_threads,
                               .block_rows = x.cols() / panel_granule};
    launch(backend_, "symmetric_product", symmetric_product_kernel, shape, tiles, x, out, update);
  }

  void add_product(const DeviceBinary& a, DeviceMatrix<const float> x,
                   DeviceMatrix<float> out) override {
    launch(backend_, "binary_product", binary_product_kernel<float>,
           threads_for(out.rows() * out.cols()), a, x, out);
  }

  void add_product(const DeviceBinary& a, DeviceMatrix<const float> x,
                   DeviceMatrix<double> out) override {
    launch(backend_, "binary_product", binary_product_kernel<double>,
           threads_for(out.rows() * out.cols()), a, x, out);
  }

 private:
  void pack(const DeviceBinary& block, DeviceBuffer<LaneBits>& bits) {
    bits.zero();
    launch(backend_, "pack_sets", pack_sets_kernel, warps_for(block.bands() * block.rows), block,
           bits.matrix());
  }

  /// Each block meets the others in rising order. A pair is counted once, and unless `upper_only`
  /// is handed over both ways round. Only two blocks are packed at a time: packing one again costs
  /// far less than its product.
  void for_each_block_pair(const DeviceSets& sets, bool upper_only,
                           const std::function<void(const SharedCounts&)>& consume) {
    if (sets.blocks.empty()) {
      return;
    }
    const Index side = round_up(sets.blocks[0].rows, overlap_side);
    const Index chunks = std::max<Index>(1, ceil_div(sets.blocks[0].cols, bit_tile_members));
    DeviceBuffer<LaneBits> left(backend_, chunks, side * lanes_per_set);
    DeviceBuffer<LaneBits> right(backend_, chunks, side * lanes_per_set);
    const DeviceBuffer<int> counts(backend_, side, side);
    const DeviceBuffer<int> mirror(backend_, upper_only ? 0 : side, side);

    for (Index i = 0; i < std::ssize(sets.blocks); ++i) {
      pack(sets.blocks[i], left);
      for (Index j = i; j < std::ssize(sets.blocks); ++j) {
        pack(sets.blocks[j], right);
        const Index rows = sets.blocks[i].rows;
        const Index cols = sets.blocks[j].rows;
        CountTargets targets = {.counts = counts.matrix().row_range(0, rows).col_range(0, cols),
                                .upper_only = upper_only && i == j};
        if (!upper_only && i != j) {
          targets.mirror = mirror.matrix().row_range(0, cols).col_range(0, rows);
        }
        const LaunchShape shape = {.blocks = ceil_div(cols, overlap_warp_cols * overlap_side),
                                   .threads = overlap_threads,
                                   .block_rows = ceil_div(rows, overlap_warp_rows * overlap_side)};
        launch(backend_, "count_shared", count_shared_kernel, shape, left.matrix(), right.matrix(),
               targets);
        consume({targets.counts, i * band_width, j * band_width, sets.sizes});
        if (!targets.mirror.empty()) {
          consume({targets.mirror, j * band_width, i * band_width, sets.sizes});
        }
      }
    }
  }

  CudaBackend& backend_;
};

}  // namespace

void provide_jaccard(CudaBackend& backend) {
  backend.provide<JaccardPrimitives>(std::make_unique<CudaJaccard>(backend));
}

}  // namespace cellwarp::gpu
